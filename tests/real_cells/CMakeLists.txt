cmake_minimum_required(VERSION 3.24...3.31)
project(RealCells LANGUAGES C CXX)

set(COMPONENT DDCore)
include(../plugin.cmake)
