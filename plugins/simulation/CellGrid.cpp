#include "simulation/CellGrid.h"

#include "geometry/StackLayout.h"

namespace calograin {

CellGrid::CellGrid(const StackLayout& layout, dd4hep::Readout readout, HitMap& hits) : m_hits(hits) {
  for (const GridAxis& axis : gridAxes(readout.segmentation())) {
    // Less than the margin that GridAxis leaves at the edges would allow a cell that the driver has not checked.
    const double half = (axis.direction == 0 ? layout.halfX : layout.halfY) - 2e-6 * axis.pitch;
    const auto* field = readout.idSpec().field(axis.field);
    m_axes.at(axis.direction) = {axis,
                                 axis.coordinate(0),
                                 1 / axis.pitch,
                                 axis.coordinate(-half),
                                 axis.coordinate(half),
                                 field->offset(),
                                 field->mask()};
  }
  for (const auto& slab : layout.slabs) {
    if (slab.sensitive) {
      m_sensors.push_back({slab.volumeID, static_cast<float>((slab.zLow + slab.zHigh) / 2)});
    }
  }
}

void CellGrid::shareAcrossCells(const Point& from, const Point& to, double energy, double time) {
  Cell cell = cellAt(from);
  const Cell last = cellAt(to);
  // For each axis, the fraction of the line at its next cell edge, and between edges.
  Point edge, spacing;
  for (int axis = 0; axis < 3; ++axis) {
    const bool moves = cell[axis] != last[axis];
    const double inverse = moves ? 1 / (to[axis] - from[axis]) : 0;
    edge[axis] = moves ? (cell[axis] + (inverse > 0) - from[axis]) * inverse : DBL_MAX;
    spacing[axis] = std::abs(inverse);
  }
  for (double start = 0;;) {
    const auto axis = std::ranges::min_element(edge) - edge.begin();
    const double end = std::min(edge[axis], 1.0);
    const double middle = (start + end) / 2;
    add(cell, {from[0] + middle * (to[0] - from[0]), from[1] + middle * (to[1] - from[1]), 0}, energy * (end - start),
        time);
    if (cell == last) {
      return;
    }
    start = end;
    cell[axis] += last[axis] > cell[axis] ? 1 : -1;
    edge[axis] = cell[axis] == last[axis] ? DBL_MAX : edge[axis] + spacing[axis];
  }
}

} // namespace calograin
