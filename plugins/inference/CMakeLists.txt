add_library(CalograinInference SHARED Estimator.cpp Input.cpp)
target_include_directories(CalograinInference PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                     $<INSTALL_INTERFACE:include>)
target_compile_features(CalograinInference PUBLIC cxx_std_20)
set_target_properties(CalograinInference PROPERTIES EXPORT_NAME inference)

# conda-forge's onnxruntime keeps its headers deeper than its CMake target says.
get_target_property(hint onnxruntime::onnxruntime INTERFACE_INCLUDE_DIRECTORIES)
find_path(ONNXRUNTIME_HEADERS onnxruntime_cxx_api.h HINTS ${hint} PATH_SUFFIXES core/session REQUIRED)
target_include_directories(CalograinInference SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(CalograinInference PRIVATE onnxruntime::onnxruntime nlohmann_json::nlohmann_json)

install(TARGETS CalograinInference EXPORT calograin LIBRARY DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
install(EXPORT calograin NAMESPACE calograin:: FILE calograinConfig.cmake DESTINATION lib/cmake/calograin)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(calograinConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/calograinConfigVersion.cmake DESTINATION lib/cmake/calograin)
