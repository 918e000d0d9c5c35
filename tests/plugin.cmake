# Builds a project's one source file as a DD4hep plugin, against the DD4hep component that COMPONENT names.
find_package(DD4hep REQUIRED COMPONENTS ${COMPONENT})
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(LIBRARY_OUTPUT_PATH ${PROJECT_BINARY_DIR})

add_library(${PROJECT_NAME} MODULE ${PROJECT_NAME}.cpp)
target_link_libraries(${PROJECT_NAME} PRIVATE DD4hep::${COMPONENT})
dd4hep_generate_rootmap(${PROJECT_NAME})
