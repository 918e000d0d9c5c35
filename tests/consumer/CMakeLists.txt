# A project of somebody else's that links to the installed inference library.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)

find_package(calograin REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE calograin::inference nlohmann_json::nlohmann_json Threads::Threads)
