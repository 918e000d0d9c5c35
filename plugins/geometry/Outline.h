#pragma once

#include "geometry/Solids.h"

#include <array>
#include <functional>
#include <vector>

namespace calograin::geometry {

/// Edges are found to this many mm.
constexpr double edgePrecision = 4e-7;
/// Points this close to a surface, or to a straight line, are on it.
constexpr double touching = 1e-5;

/// Corners (u, v), anticlockwise.
using Polygon = std::vector<std::array<double, 2>>;

/// For a value of v, those of u at which a region starts and stops, in turn.
using RegionEnds = std::function<std::vector<double>(double v)>;

/// The ends of the union of chords.
std::vector<double> joined(std::vector<Chord> chords);

/// How closely a region is followed.
struct Tracing {
  /// The most by which v advances before a line is tried halfway, and the fewest such steps.
  double step, fewestSteps;
  /// How far an edge may be off in u.
  double tolerance;
  /// Corners that the tolerance does not need are left out.
  bool thinned = false;
};

/// A region in a range of v, as polygons that do not overlap.
std::vector<Polygon> traceOutline(const RegionEnds& ends, Chord range, const Tracing& tracing);

} // namespace calograin::geometry
