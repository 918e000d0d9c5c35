add_library(CalograinGeometry MODULE LayeredStack.cpp)
target_link_libraries(CalograinGeometry PRIVATE DD4hep::DDCore)
dd4hep_generate_rootmap(CalograinGeometry)

add_library(
  CalograinDescription STATIC
  Calorimeters.cpp
  Chords.cpp
  Contents.cpp
  CurvedGrid.cpp
  CurvedSensors.cpp
  Depths.cpp
  Description.cpp
  Footprint.cpp
  Layering.cpp
  Outline.cpp
  Placements.cpp
  Sensors.cpp
  Solids.cpp)
target_link_libraries(CalograinDescription PUBLIC DD4hep::DDCore nlohmann_json::nlohmann_json)

add_executable(calograin-describe describe.cpp)
target_link_libraries(calograin-describe PRIVATE CalograinDescription)

install(TARGETS CalograinGeometry calograin-describe LIBRARY DESTINATION lib RUNTIME DESTINATION libexec)
