cmake_minimum_required(VERSION 3.24...3.31)
project(ShapedSensors LANGUAGES C CXX)

find_package(DD4hep REQUIRED COMPONENTS DDCore)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(LIBRARY_OUTPUT_PATH ${PROJECT_BINARY_DIR})

add_library(ShapedSensors MODULE ShapedSensors.cpp)
target_link_libraries(ShapedSensors PRIVATE DD4hep::DDCore)
dd4hep_generate_rootmap(ShapedSensors)
