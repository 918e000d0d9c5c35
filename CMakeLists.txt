cmake_minimum_required(VERSION 3.24...3.31)

file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(calograin VERSION ${version} LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(DD4hep 1.34 COMPONENTS DDCore DDG4)
if(NOT DD4hep_FOUND)
  message(FATAL_ERROR "calograin needs DD4hep 1.34 or later, with Geant4. Source a Key4hep stack, or get it from "
                      "conda-forge: create an environment from environment.yml, activate it, and install again.")
endif()
find_package(ROOT REQUIRED COMPONENTS Core RIO Tree)
find_package(nlohmann_json 3.10 REQUIRED)

# conda-forge's Geant4 asks for C++17 on the compile line, while its ROOT needs C++20.
get_target_property(options Geant4::Interface INTERFACE_COMPILE_OPTIONS)
list(FILTER options EXCLUDE REGEX "^-std=")
set_target_properties(Geant4::Interface PROPERTIES INTERFACE_COMPILE_OPTIONS "${options}")
set(CMAKE_CXX_STANDARD ${ROOT_CXX_STANDARD})
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The steering file and the Python package rely on this layout. In a wheel it lies in
# <prefix>/lib/python3.x/site-packages/calograin/native, so the last path is the environment's lib.
set(CMAKE_INSTALL_LIBDIR lib)
set(LIBRARY_OUTPUT_PATH ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../../../../..")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

include_directories(plugins)
add_subdirectory(plugins/geometry)
add_subdirectory(plugins/edm)
add_subdirectory(plugins/matching)
add_subdirectory(plugins/simulation)

install(DIRECTORY compact DESTINATION share/calograin)
install(FILES python/calograin/simulation/steering.py DESTINATION share/calograin)

find_package(onnxruntime QUIET)
if(onnxruntime_FOUND)
  add_subdirectory(plugins/inference)
  find_package(k4FWCore QUIET)
  if(k4FWCore_FOUND)
    set(GAUDI_INSTALL_PLUGINDIR lib)
    set(GAUDI_INSTALL_PYTHONDIR python)
    add_subdirectory(plugins/gaudi)
  else()
    message(STATUS "calograin: k4FWCore not found, so the Gaudi algorithms are not built")
  endif()
else()
  message(STATUS "calograin: onnxruntime not found, so the inference library and the Gaudi algorithms are not built")
endif()

# pip installs the Python package itself.
if(NOT SKBUILD)
  add_subdirectory(packaging)
endif()
