# What a plain "cmake --install" adds, as in a Key4hep stack: the Python package, its command and a set-up script.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/calograin DESTINATION python
        PATTERN __pycache__ EXCLUDE PATTERN native EXCLUDE)
install(CODE [[file(CREATE_LINK ../.. $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/python/calograin/native SYMBOLIC)]])

file(CONFIGURE OUTPUT METADATA CONTENT "Metadata-Version: 2.1\nName: calograin\nVersion: ${PROJECT_VERSION}\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/METADATA DESTINATION python/calograin-${PROJECT_VERSION}.dist-info)
install(PROGRAMS calograin DESTINATION bin)
install(FILES thiscalograin.sh DESTINATION bin)
