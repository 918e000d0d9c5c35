#pragma once

#include "geometry/Grid.h"

#include <DD4hep/Readout.h>

#include <optional>
#include <string>
#include <vector>

namespace calograin::geometry {

/// Angles and η are stated in thousandths, which makes a cell about as many units wide as one in mm.
constexpr double perUnit = 1000;

/// A segmentation in φ and one more coordinate, with equal cells in each.
struct CurvedGrid {
  /// "r" or "z" in the sensor's own frame, or "eta" or "theta" in the world's.
  std::string coordinate;
  /// That coordinate, then φ, and for a grid in space the radius.
  std::vector<GridAxis> axes;
  /// Where φ starts. It runs for a turn from there.
  double seam;

  bool isProjective() const { return coordinate == "eta" || coordinate == "theta"; }
};

/// Nothing for a segmentation of another kind.
std::optional<CurvedGrid> curvedGrid(dd4hep::Readout readout);

} // namespace calograin::geometry
