add_library(CalograinInference SHARED Calibrator.cpp Design.cpp Estimator.cpp Findings.cpp Graph.cpp Model.cpp)
target_include_directories(CalograinInference PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                     $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/plugins/matching/include>
                                                     $<INSTALL_INTERFACE:include>)
target_compile_features(CalograinInference PUBLIC cxx_std_20)
set_target_properties(CalograinInference PROPERTIES EXPORT_NAME inference)

# conda-forge's onnxruntime keeps its headers deeper than its CMake target says.
get_target_property(hint onnxruntime::onnxruntime INTERFACE_INCLUDE_DIRECTORIES)
find_path(ONNXRUNTIME_HEADERS onnxruntime_cxx_api.h HINTS ${hint} PATH_SUFFIXES core/session REQUIRED)
target_include_directories(CalograinInference SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(CalograinInference PRIVATE onnxruntime::onnxruntime CalograinMatching ${CMAKE_DL_LIBS})

# The way from this library to the shipped models. In a wheel it lies inside the Python package, and otherwise beside it.
if(SKBUILD)
  set(package ../..)
else()
  set(package ../python/calograin)
endif()
target_compile_definitions(CalograinInference PRIVATE CALOGRAIN_SHIPPED_MODELS="${package}/deploy/shipped")

install(TARGETS CalograinInference EXPORT calograin LIBRARY DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
install(EXPORT calograin NAMESPACE calograin:: FILE calograinConfig.cmake DESTINATION lib/cmake/calograin)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(calograinConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/calograinConfigVersion.cmake DESTINATION lib/cmake/calograin)
