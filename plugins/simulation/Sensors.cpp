#include "simulation/Sensors.h"

#include "geometry/Grid.h"
#include "simulation/Outline.h"
#include "simulation/SharedStepAction.h"

#include <G4LogicalVolume.hh>
#include <G4NavigationHistory.hh>

namespace calograin {
namespace {

  const G4AffineTransform& toSensor(const Slab& slab) { return slab.touchable->GetHistory()->GetTopTransform(); }

  bool holds(const dd4hep::BitFieldElement& field, long first, long last) {
    const long count = 1L << std::min(field.width(), 62U);
    const long lowest = field.isSigned() ? -count / 2 : 0;
    return first >= lowest && last < lowest + count;
  }

} // namespace

Sensors::Sensors(const Stack& stack) : m_stack(stack) {
  for (int index = 0; const Slab& slab : stack.slabs()) {
    if (slab.sensitive) {
      const auto actions = SharedStepAction::of(*slab.touchable->GetVolume()->GetLogicalVolume());
      m_sensors.push_back({index, static_cast<std::uint64_t>(actions.front()->volumeID(slab.touchable())), actions});
      fitGrid(m_sensors.back());
    }
    ++index;
  }
}

void Sensors::fitGrid(Sensor& sensor) {
  SharedStepAction& action = *sensor.actions.front();
  const std::vector<GridAxis> grid = gridAxes(action.segmentation());
  if (grid.size() != 2 || action.takesPartOfReadout()) {
    return;
  }
  const Slab& slab = m_stack[sensor.slab];
  const G4AffineTransform stackToSensor = m_stack.toLocal().Inverse() * toSensor(slab);
  const auto corners = boundingCorners(*slab.touchable->GetSolid());
  G4ThreeVector cellZero;
  for (const int i : {0, 1}) {
    const GridAxis& axis = grid[i];
    const double cosine = stackToSensor.TransformAxis({1.0 - i, 1.0 * i, 0})[axis.direction];
    const auto& field = *action.sensitiveDetector().readout().idSpec().field(axis.field);
    // Less than the margin that GridAxis leaves at the edges would allow a cell that has not been checked.
    const double low = corners.front()[axis.direction] + 2e-6 * axis.pitch;
    const double high = corners.back()[axis.direction] - 2e-6 * axis.pitch;
    if (std::abs(cosine) < 1 - 1e-14 || !holds(field, axis.firstCell(low), axis.lastCell(high))) {
      return;
    }
    G4ThreeVector pitch;
    pitch[axis.direction] = axis.pitch;
    sensor.axes[i] = {axis.coordinate(stackToSensor.TransformPoint({})[axis.direction]),
                      cosine / axis.pitch,
                      axis.coordinate(low),
                      axis.coordinate(high),
                      toSensor(slab).InverseTransformAxis(pitch),
                      field.offset(),
                      field.mask()};
    cellZero[axis.direction] = axis.offset;
  }
  sensor.centreOfCellZero = toSensor(slab).InverseTransformPoint(cellZero);
  sensor.hits = &action.hits();
  sensor.gridded = true;
}

void Sensors::shareAcrossCells(const Sensor& sensor, const Point& from, const Point& to, double energy, double time) {
  Cell cell = cellAt(from);
  const Cell last = cellAt(to);
  // For each axis, the fraction of the line at its next cell edge, and between edges.
  Point edge, spacing;
  for (const int axis : {0, 1}) {
    const bool moves = cell[axis] != last[axis];
    const double inverse = moves ? 1 / (to[axis] - from[axis]) : 0;
    edge[axis] = moves ? (cell[axis] + (inverse > 0) - from[axis]) * inverse : DBL_MAX;
    spacing[axis] = std::abs(inverse);
  }
  for (double start = 0;;) {
    const int axis = edge[1] < edge[0];
    const double end = std::min(edge[axis], 1.0);
    const double middle = (start + end) / 2;
    add(sensor, cell, {from[0] + middle * (to[0] - from[0]), from[1] + middle * (to[1] - from[1])},
        energy * (end - start), time);
    if (cell == last) {
      return;
    }
    start = end;
    cell[axis] += last[axis] > cell[axis] ? 1 : -1;
    edge[axis] = cell[axis] == last[axis] ? DBL_MAX : edge[axis] + spacing[axis];
  }
}

void Sensors::shareBySegmentation(const Sensor& sensor, const G4ThreeVector& from, const G4ThreeVector& to,
                                  double energy, double time) {
  constexpr double rounding = 1e-4 * CLHEP::mm;
  const Convex& sides = m_stack.sidesOf(sensor.slab);
  if (std::min(sides.clearance(from), sides.clearance(to)) < -rounding) {
    return;
  }
  const G4AffineTransform& toLocal = m_stack.toLocal();
  const Deposit deposit{toLocal.InverseTransformPoint(from), toLocal.InverseTransformPoint(to), energy, time};
  for (SharedStepAction* action : sensor.actions) {
    action->share(deposit, sensor.volumeID, toSensor(m_stack[sensor.slab]));
  }
}

void Sensors::shareInBlock(const Section& section, const G4ThreeVector& from, const G4ThreeVector& to, double energy,
                           double time) {
  const Slab& front = m_stack[section.firstSlab];
  const double perLength = 1 / front.thickness();
  const Point depths{(from.z() - front.zLow) * perLength, (to.z() - front.zLow) * perLength};
  const auto [first, last] = cellAt(depths);
  const auto shareIn = [&](long layer, const G4ThreeVector& start, const G4ThreeVector& end, double part) {
    if (layer >= 0 && layer < section.layers) {
      share(front.sensor + static_cast<int>(layer), start, end, part, time);
    }
  };
  if (first == last) {
    shareIn(first, from, to, energy);
    return;
  }
  const auto fractionAt = [&](long plane) {
    return std::clamp((plane - depths[0]) / (depths[1] - depths[0]), 0.0, 1.0);
  };
  for (long layer = std::min(first, last); layer <= std::max(first, last); ++layer) {
    const double start = fractionAt(layer);
    const double end = fractionAt(layer + 1);
    shareIn(layer, from + start * (to - from), from + end * (to - from), energy * std::abs(end - start));
  }
}

} // namespace calograin
