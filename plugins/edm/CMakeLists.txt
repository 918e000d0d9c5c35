add_library(CalograinEdm SHARED RootFile.cpp Writer.cpp)
target_link_libraries(CalograinEdm PUBLIC ROOT::Core ROOT::RIO ROOT::Tree)

find_package(EDM4HEP 1.0 QUIET)
if(EDM4HEP_FOUND)
  message(STATUS "calograin: writing with the structs and dictionaries of EDM4hep ${EDM4HEP_VERSION}")
  target_compile_definitions(CalograinEdm PUBLIC CALOGRAIN_REAL_EDM4HEP)
  # Nothing calls the dictionaries by name, so the linker would drop them.
  target_link_options(CalograinEdm PRIVATE LINKER:--no-as-needed)
  target_link_libraries(CalograinEdm PUBLIC EDM4HEP::edm4hep podio::podio
                        PRIVATE EDM4HEP::edm4hepDict podio::podioDict podio::podioRootIODict)
else()
  message(STATUS "calograin: EDM4hep not found, so the writer brings its own dictionary")
  # It has no rootmap, so ROOT never loads it into a process that has the real one.
  set(dictionary ${CMAKE_CURRENT_BINARY_DIR}/CalograinEdmDictionary)
  add_custom_command(
    OUTPUT ${dictionary}.cpp ${dictionary}_rdict.pcm
    COMMAND ROOT::genreflex Types.h --selection_file=selection.xml -o ${dictionary}.cpp --noIncludePaths --quiet
    DEPENDS Types.h selection.xml
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  target_sources(CalograinEdm PRIVATE ${dictionary}.cpp)
  target_include_directories(CalograinEdm PRIVATE .)
  add_custom_command(TARGET CalograinEdm POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E copy ${dictionary}_rdict.pcm ${LIBRARY_OUTPUT_PATH})
  install(FILES ${dictionary}_rdict.pcm DESTINATION lib)
endif()

add_executable(calograin-write write.cpp Extender.cpp)
target_link_libraries(calograin-write PRIVATE CalograinEdm nlohmann_json::nlohmann_json)

install(TARGETS CalograinEdm calograin-write LIBRARY DESTINATION lib RUNTIME DESTINATION libexec)
