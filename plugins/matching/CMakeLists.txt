# The rules by which a model takes or refuses hits. The C++ library links them, and Python asks calograin-match.
add_library(CalograinMatching STATIC Card.cpp Coverage.cpp Encoding.cpp Input.cpp Mismatch.cpp Placement.cpp Tasks.cpp)
target_include_directories(CalograinMatching PUBLIC include)
target_link_libraries(CalograinMatching PUBLIC nlohmann_json::nlohmann_json)

add_executable(calograin-match match.cpp)
target_link_libraries(calograin-match PRIVATE CalograinMatching)

install(TARGETS calograin-match RUNTIME DESTINATION libexec)
install(DIRECTORY include/ DESTINATION include)
