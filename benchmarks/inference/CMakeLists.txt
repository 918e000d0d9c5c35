cmake_minimum_required(VERSION 3.24)
project(overhead LANGUAGES CXX)

find_package(calograin REQUIRED)
find_package(onnxruntime REQUIRED)
find_path(ONNXRUNTIME_HEADERS onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)

add_executable(overhead overhead.cpp)
target_include_directories(overhead SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(overhead PRIVATE calograin::inference onnxruntime::onnxruntime)
