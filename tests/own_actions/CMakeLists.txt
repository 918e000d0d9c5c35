cmake_minimum_required(VERSION 3.24...3.31)
project(OwnActions LANGUAGES C CXX)

find_package(DD4hep REQUIRED COMPONENTS DDG4)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(LIBRARY_OUTPUT_PATH ${PROJECT_BINARY_DIR})

add_library(OwnActions MODULE OwnActions.cpp)
target_link_libraries(OwnActions PRIVATE DD4hep::DDG4)
# conda-forge's Geant4 asks for C++17 and for optimisation. Neither is wanted here.
set_target_properties(Geant4::Interface PROPERTIES INTERFACE_COMPILE_OPTIONS "")
target_compile_options(OwnActions PRIVATE -O0)
dd4hep_generate_rootmap(OwnActions)
