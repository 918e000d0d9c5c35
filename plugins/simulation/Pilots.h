#pragma once

#include <filesystem>

namespace calograin {

class Gun;
class Patterns;
class Survey;
class Tracker;

/// Builds a sub-shower library.
///
/// Pilot showers are tracked down to the particles that would be replayed, and each of those is recorded from its node.
/// Nodes thus get entries in proportion to their use, which minimises the library's statistical error for its size.
/// The pilots are the gun's particle with its directions, or with no gun, photons and pions from the origin.
///
/// Recording stops at `bytes`, or if that is negative, at a size that suits the detector and the beam.
void buildLibrary(const std::filesystem::path& path, Tracker& tracker, const Survey& survey, const Patterns& patterns,
                  const Gun* gun, double bytes);

} // namespace calograin
