#include "simulation/Slabs.h"

#include "geometry/StackLayout.h"

#include <G4Box.hh>
#include <G4Navigator.hh>
#include <G4TransportationManager.hh>

namespace calograin {

Slabs::Slabs(const StackLayout& layout) : m_halfX(layout.halfX), m_halfY(layout.halfY), m_periodic(layout.periodic) {
  G4Navigator navigator;
  navigator.SetWorldVolume(
      G4TransportationManager::GetTransportationManager()->GetNavigatorForTracking()->GetWorldVolume());
  for (const auto& slab : layout.slabs) {
    const auto* placed = navigator.LocateGlobalPointAndSetup({0, 0, (slab.zLow + slab.zHigh) / 2}, nullptr, false);
    append({slab.zLow, slab.zHigh, placed->GetLogicalVolume()->GetMaterialCutsCouple(), slab.layer, slab.sensitive, 0});
  }
  const G4LogicalVolume& world = *navigator.GetWorldVolume()->GetLogicalVolume();
  const auto& box = dynamic_cast<const G4Box&>(*world.GetSolid());
  m_world = {box.GetXHalfLength(), box.GetYHalfLength(), box.GetZHalfLength()};
  m_air.couple = world.GetMaterialCutsCouple();
}

void Slabs::append(Slab slab) {
  slab.sensor = m_slabs.empty() ? 0 : m_slabs.back().sensor + m_slabs.back().sensitive;
  if (slab.layer == static_cast<int>(m_firstSlabs.size())) {
    m_firstSlabs.push_back(static_cast<int>(m_slabs.size()));
  }
  m_slabs.push_back(slab);
}

Slabs Slabs::extended() const {
  Slabs result = *this;
  const double diagonal = std::hypot(2 * m_halfX, 2 * m_halfY, back() - front());
  result.m_halfX = result.m_halfY = diagonal;
  result.m_air.couple = nullptr;
  if (m_periodic) {
    result.m_slabs.clear();
    result.m_firstSlabs.clear();
    const int reach = homogeneous() ? static_cast<int>(std::ceil(layers() * diagonal / (back() - front()))) : layers();
    double z = 0;
    for (int layer = 0; layer < 2 * reach; ++layer) {
      for (std::size_t i = 0; i < m_slabs.size() / layers(); ++i) {
        const double low = z;
        z += m_slabs[i].zHigh - m_slabs[i].zLow;
        result.append({low, z, m_slabs[i].couple, layer, m_slabs[i].sensitive, 0});
      }
    }
  }
  return result;
}

int Slabs::slabAt(double z) const {
  if (homogeneous()) {
    return std::clamp(static_cast<int>(layers() * (z - front()) / (back() - front())), 0, layers() - 1);
  }
  return static_cast<int>(std::ranges::upper_bound(m_slabs.begin(), m_slabs.end() - 1, z, {}, &Slab::zHigh) -
                          m_slabs.begin());
}

int Slabs::locate(const G4ThreeVector& point) const {
  if (contains(point)) {
    return slabAt(point.z());
  }
  const bool inWorld =
      std::abs(point.x()) < m_world.x() && std::abs(point.y()) < m_world.y() && std::abs(point.z()) < m_world.z();
  return inWorld ? outside : gone;
}

Slabs::Exit Slabs::exitAir(const Ray& ray) const {
  const G4ThreeVector half(m_halfX, m_halfY, (back() - front()) / 2);
  const G4ThreeVector origin = ray.origin - G4ThreeVector(0, 0, (front() + back()) / 2);
  double enter = 0, leave = DBL_MAX, toWorld = DBL_MAX;
  for (int axis = 0; axis < 3; ++axis) {
    const double direction = ray.direction[axis];
    toWorld = std::min(toWorld, toWall(ray.origin[axis], direction, m_world[axis]));
    if (direction != 0) {
      enter = std::max(enter, -toWall(origin[axis], -direction, half[axis]));
      leave = std::min(leave, toWall(origin[axis], direction, half[axis]));
    } else if (std::abs(origin[axis]) >= half[axis]) {
      leave = 0;
    }
  }
  // A particle that has just left must not enter again through a rounding error.
  constexpr double tolerance = 1e-9;
  if (leave - enter > tolerance) {
    return {enter, slabAt(ray.origin.z() + enter * ray.direction.z())};
  }
  return {std::max(0.0, toWorld), gone};
}

} // namespace calograin
