#pragma once

#include "geometry/Outline.h"

class TGeoVolume;

namespace calograin::geometry {

/// How a volume is looked at: along its local axis w, onto the plane of u and v. The axes are 0, 1 or 2.
struct View {
  int u, v, w;
  /// Only the material between these values of w counts, in mm.
  double wLow, wHigh;
  /// The size of a cell. Holes at least so large are found, and curves are followed to a thousandth of it.
  double pitch;
};

/// The shadow of a volume's own material, as polygons that do not overlap. It is traced with rays, so any solid will
/// do.
std::vector<Polygon> footprint(const TGeoVolume& volume, const View& view);

} // namespace calograin::geometry
