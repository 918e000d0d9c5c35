#pragma once

#include <filesystem>

namespace calograin {

class Gun;
class Slabs;
class Stepper;

/// Builds a sub-shower library.
///
/// Pilot showers of the gun's particle and directions are tracked down to the particles that would be replayed, and
/// each of those is recorded from its node. Nodes thus get entries in proportion to their use, which minimises the
/// library's statistical error for its size. Recording stops at `bytes`, or if that is negative, at a size that suits
/// the beam.
void recordLibrary(const std::filesystem::path& path, Stepper& stepper, const Slabs& slabs, const Gun& gun,
                   double bytes);

} // namespace calograin
