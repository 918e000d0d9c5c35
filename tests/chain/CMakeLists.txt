# Somebody else's algorithms, which come before and after ours in a reconstruction job.
cmake_minimum_required(VERSION 3.24)
project(chain LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(k4FWCore REQUIRED)

gaudi_add_module(Chain SOURCES Chain.cpp LINK Gaudi::GaudiKernel k4FWCore::k4FWCore EDM4HEP::edm4hep)
