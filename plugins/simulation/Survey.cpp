#include "simulation/Survey.h"

#include "geometry/Grid.h"
#include "simulation/Outline.h"
#include "simulation/Row.h"
#include "simulation/SharedStepAction.h"

#include <CLHEP/Units/SystemOfUnits.h>
#include <G4Navigator.hh>
#include <G4TransportationManager.hh>

namespace calograin {
namespace {

  /// Narrower sensors are tiles or crystals. Showers would leave their stacks at once.
  constexpr double narrowestSensor = 50 * CLHEP::mm;
  /// A volume with more sensors is not searched, so that the survey takes seconds at most.
  constexpr std::size_t mostSensors = 200'000;
  /// A particle on a boundary is in the volume that it will be in after this distance.
  constexpr double lookAhead = 1e-7 * CLHEP::mm;
  /// Where a sensor's middle is a hole, this many stacks are tried around it.
  constexpr int seedsOnRing = 8;

  /// A sensor's own axes. Its stack has z along `normal`, and x along `first`.
  struct SensorAxes {
    int first;
    int second;
    int normal;
  };

  /// Those of a flat grid of cells. For any other segmentation, the normal is where the sensor is thinnest.
  SensorAxes axesOf(const G4LogicalVolume& sensor, const G4ThreeVector& size) {
    const std::vector<GridAxis> grid = gridAxes(SharedStepAction::of(sensor).front()->segmentation());
    if (grid.size() == 2) {
      return {grid[0].direction, grid[1].direction, 3 - grid[0].direction - grid[1].direction};
    }
    const int normal = std::ranges::min({0, 1, 2}, {}, [&](int axis) { return size[axis]; });
    return {(normal + 1) % 3, (normal + 2) % 3, normal};
  }

  G4ThreeVector unitAlong(int axis) { return {1.0 * (axis == 0), 1.0 * (axis == 1), 1.0 * (axis == 2)}; }

  /// z points away from the world's origin, as most particles do.
  G4AffineTransform frameAt(const G4ThreeVector& origin, const G4ThreeVector& x, const G4ThreeVector& normal) {
    const G4ThreeVector z = normal.dot(origin) < 0 ? -normal : normal;
    G4RotationMatrix rotation;
    rotation.setRows(x, z.cross(x), z);
    return G4AffineTransform(rotation, origin).Inverse();
  }

  bool isOurs(const G4LogicalVolume& volume) { return !SharedStepAction::of(volume).empty(); }

  bool isWideSensor(const G4LogicalVolume& volume, double narrowest) {
    if (!isOurs(volume)) {
      return false;
    }
    const auto corners = boundingCorners(*volume.GetSolid());
    const G4ThreeVector size = corners.back() - corners.front();
    const SensorAxes axes = axesOf(volume, size);
    return std::min(size[axes.first], size[axes.second]) >= narrowest;
  }

} // namespace

Survey::Survey(bool lone) : m_lone(lone) {
  visit(*G4TransportationManager::GetTransportationManager()->GetNavigatorForTracking()->GetWorldVolume(), {});
}

std::size_t Survey::countSensors(const G4LogicalVolume& volume) {
  if (const auto found = m_sensorCounts.find(&volume); found != m_sensorCounts.end()) {
    return found->second;
  }
  std::size_t count = isWideSensor(volume, m_lone ? 0 : narrowestSensor);
  for (std::size_t i = 0; i < volume.GetNoDaughters(); ++i) {
    count += countSensors(*volume.GetDaughter(i)->GetLogicalVolume());
  }
  return m_sensorCounts[&volume] = count;
}

void Survey::visit(const G4VPhysicalVolume& placed, const G4AffineTransform& toWorld) {
  const G4LogicalVolume& volume = *placed.GetLogicalVolume();
  if (isWideSensor(volume, m_lone ? 0 : narrowestSensor)) {
    seed(placed, toWorld);
  }
  for (std::size_t i = 0; i < volume.GetNoDaughters(); ++i) {
    const G4VPhysicalVolume& daughter = *volume.GetDaughter(i);
    const std::size_t sensors = countSensors(*daughter.GetLogicalVolume());
    if (sensors > 0 && sensors <= mostSensors && !daughter.IsReplicated()) {
      visit(daughter, G4AffineTransform(daughter.GetRotation(), daughter.GetTranslation()) * toWorld);
    }
  }
}

void Survey::seed(const G4VPhysicalVolume& sensor, const G4AffineTransform& toWorld) {
  const G4LogicalVolume& volume = *sensor.GetLogicalVolume();
  const auto corners = boundingCorners(*volume.GetSolid());
  const G4ThreeVector size = corners.back() - corners.front();
  const G4ThreeVector middle = (corners.front() + corners.back()) / 2;
  const SensorAxes axes = axesOf(volume, size);

  std::vector<G4ThreeVector> seeds{middle};
  for (int i = 0; i < seedsOnRing && volume.GetSolid()->Inside(middle) != kInside; ++i) {
    // Two thirds of the way out, and off the axes, where a driver may have a corner or a seam.
    const double angle = 0.1 + CLHEP::twopi * i / seedsOnRing;
    seeds.push_back(middle + size[axes.first] / 3 * std::cos(angle) * unitAlong(axes.first) +
                    size[axes.second] / 3 * std::sin(angle) * unitAlong(axes.second));
  }
  const double room = std::min(size[axes.first], size[axes.second]) / 10;
  for (const G4ThreeVector& point : seeds) {
    const G4ThreeVector origin = toWorld.TransformPoint(point);
    if (volume.GetSolid()->Inside(point) != kInside || isWellInside(sensor, origin, room)) {
      continue;
    }
    const G4ThreeVector x = toWorld.TransformAxis(unitAlong(axes.first));
    const G4ThreeVector normal = toWorld.TransformAxis(unitAlong(axes.normal));
    std::optional<Stack> stack = stackThrough(frameAt(origin, x, normal), isOurs);
    if (!stack) {
      continue;
    }
    for (const Slab& slab : stack->slabs()) {
      std::vector<std::size_t>& listed = m_stacksByVolume[slab.touchable->GetVolume()];
      if (listed.empty() || listed.back() != m_stacks.size()) {
        listed.push_back(m_stacks.size());
      }
    }
    m_stacks.push_back(std::move(*stack));
  }
}

// A stack's own axis counts too, or a sensor with little room would seed the same stack again from every layer.
bool Survey::isWellInside(const G4VPhysicalVolume& sensor, const G4ThreeVector& position, double room) const {
  const Place place = locate(&sensor, position, {});
  if (!place) {
    return false;
  }
  const G4ThreeVector point = place.stack->toLocal().TransformPoint(position);
  return place.stack->sidesOf(place.slab).clearance(point) > room || point.perp() < room;
}

Place Survey::locate(const G4VPhysicalVolume* volume, const G4ThreeVector& position,
                     const G4ThreeVector& direction) const {
  const auto found = m_stacksByVolume.find(volume);
  if (found == m_stacksByVolume.end()) {
    return {};
  }
  Place best;
  double mostRoom = 0;
  for (const std::size_t index : found->second) {
    const Stack& stack = m_stacks[index];
    const G4ThreeVector point = stack.toLocal().TransformPoint(position + lookAhead * direction);
    if (const int slab = stack.locate(point); slab != Stack::outside) {
      if (const double room = stack.sidesOf(slab).clearance(point); room > mostRoom) {
        best = {&stack, slab};
        mostRoom = room;
      }
    }
  }
  return best;
}

} // namespace calograin
