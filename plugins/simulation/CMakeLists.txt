add_library(
  CalograinSimulation MODULE
  Cut.cpp
  EventStream.cpp
  Flight.cpp
  Gun.cpp
  HitWriter.cpp
  InputGuard.cpp
  Library.cpp
  LibraryKey.cpp
  Node.cpp
  Origins.cpp
  Outline.cpp
  OutputAction.cpp
  ParticleWriter.cpp
  Patterns.cpp
  Physics.cpp
  Pilots.cpp
  Recorder.cpp
  Row.cpp
  Scorer.cpp
  Sensors.cpp
  SharedStepAction.cpp
  Sightline.cpp
  Stack.cpp
  Stepper.cpp
  Surroundings.cpp
  Survey.cpp
  Tracker.cpp
  Tracking.cpp)
target_link_libraries(CalograinSimulation PRIVATE DD4hep::DDG4 CalograinDescription CalograinEdm)
target_compile_options(CalograinSimulation PRIVATE -fno-semantic-interposition)
dd4hep_generate_rootmap(CalograinSimulation)

# A hash of the code that shapes the events enters the keys of samples and sub-shower libraries, so those of other code
# are never used.
file(GLOB sources CONFIGURE_DEPENDS *.cpp *.h ../geometry/*.cpp ../geometry/*.h ../edm/*.cpp ../edm/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
foreach(source IN LISTS sources)
  file(SHA256 ${source} part)
  string(SHA256 hash "${hash}${part}")
endforeach()
string(SUBSTRING ${hash} 0 16 hash)
set_property(SOURCE OutputAction.cpp LibraryKey.cpp PROPERTY COMPILE_DEFINITIONS
             CALOGRAIN_SOURCE_HASH="${hash}" CALOGRAIN_VERSION="${PROJECT_VERSION}")

install(TARGETS CalograinSimulation LIBRARY DESTINATION lib)

# A study simulates again when this file changes.
file(CONFIGURE OUTPUT build.txt CONTENT "plugins ${hash}\nDD4hep ${DD4hep_VERSION}\nGeant4 ${Geant4_VERSION}\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/build.txt DESTINATION share/calograin)
