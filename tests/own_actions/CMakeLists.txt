cmake_minimum_required(VERSION 3.24...3.31)
project(OwnActions LANGUAGES C CXX)

set(COMPONENT DDG4)
include(../plugin.cmake)

# conda-forge's Geant4 asks for C++17 and for optimisation. Neither is wanted here.
set_target_properties(Geant4::Interface PROPERTIES INTERFACE_COMPILE_OPTIONS "")
target_compile_options(OwnActions PRIVATE -O0)
