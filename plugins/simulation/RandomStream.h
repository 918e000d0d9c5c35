#pragma once

#include "simulation/Xoshiro.h"

#include <DDG4/Geant4Random.h>

#include <Randomize.hh>

#include <cstdint>

namespace calograin {

/// Samples and sub-shower libraries never share random numbers, whatever their seeds.
enum class Purpose : std::uint64_t { sample = 1, library = 2 };

/// Moves Geant4's engine to the stream of one event. An event then depends on its seed and number alone, not on how
/// the events were split between jobs.
inline void selectRandomStream(Purpose purpose, std::uint64_t seed, std::uint64_t event) {
  const auto mix = Xoshiro::splitMix;
  const std::uint64_t first = mix(mix(mix(static_cast<std::uint64_t>(purpose)) + seed) + event);
  const std::uint64_t second = mix(mix(first + seed) + event);
  const auto positive = [](std::uint64_t x) { return static_cast<long>(x % 0x7ffffffeULL) + 1; };
  const long seeds[] = {positive(first), positive(first >> 32), positive(second), positive(second >> 32), 0};
  G4Random::setTheSeeds(seeds, 4);
  // DD4hep's generators draw from the engine that ddsim made, which Geant4 may no longer use.
  dd4hep::sim::Geant4Random::instance()->engine()->setSeeds(seeds, 4);
}

} // namespace calograin
