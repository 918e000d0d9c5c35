#pragma once

#include <G4ThreeVector.hh>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <vector>

class G4MaterialCutsCouple;

namespace calograin {

struct StackLayout;

/// A stack as a row of slabs inside a world box, where navigation is an index and a subtraction.
class Slabs {
public:
  /// Places that are not slabs.
  static constexpr int outside = -1;
  static constexpr int gone = -2;

  struct Slab {
    double zLow;
    double zHigh;
    const G4MaterialCutsCouple* couple;
    int layer;
    bool sensitive;
    /// The number of sensors in front of this slab, and so the index of one that is a sensor.
    int sensor;
  };

  struct Exit {
    double distance;
    int next;
  };

  /// A straight line, prepared for finding where it leaves one slab after another.
  struct Ray {
    G4ThreeVector origin;
    G4ThreeVector direction;
    double inverseZ;
    double toSide;
  };

  /// Reads the materials from Geant4's geometry, which must be closed.
  explicit Slabs(const StackLayout& layout);

  /// A stack so wide, and if periodic so long, that from its middle it covers every place where this one could be.
  Slabs extended() const;

  const Slab& operator[](int index) const { return index >= 0 ? m_slabs[index] : m_air; }
  const std::vector<Slab>& all() const { return m_slabs; }
  int layers() const { return m_slabs.back().layer + 1; }
  int firstSlab(int layer) const { return m_firstSlabs[layer]; }
  double front() const { return m_slabs.front().zLow; }
  double back() const { return m_slabs.back().zHigh; }
  double halfX() const { return m_halfX; }
  double halfY() const { return m_halfY; }
  bool periodic() const { return m_periodic; }
  /// One sensitive material throughout, so that every place and direction looks the same.
  bool homogeneous() const { return m_periodic && static_cast<int>(m_slabs.size()) == layers(); }

  bool contains(const G4ThreeVector& point) const {
    return std::abs(point.x()) < m_halfX && std::abs(point.y()) < m_halfY && point.z() > front() && point.z() < back();
  }

  /// A slab's index, `outside` or `gone`.
  int locate(const G4ThreeVector& point) const;

  Ray ray(const G4ThreeVector& origin, const G4ThreeVector& direction) const {
    return {origin, direction, 1 / direction.z(),
            std::min(toWall(origin.x(), direction.x(), m_halfX), toWall(origin.y(), direction.y(), m_halfY))};
  }

  /// Where a ray leaves a slab, measured from the ray's origin. A ray outside the stack must start there.
  Exit exit(const Ray& ray, int index) const {
    if (index == outside) {
      return exitAir(ray);
    }
    const Slab& slab = m_slabs[index];
    const bool forward = ray.direction.z() > 0;
    const double toFace =
        ray.direction.z() == 0 ? DBL_MAX : ((forward ? slab.zHigh : slab.zLow) - ray.origin.z()) * ray.inverseZ;
    const int next = forward ? index + 1 : index - 1;
    if (ray.toSide < toFace || next < 0 || next == static_cast<int>(m_slabs.size())) {
      return {std::max(0.0, std::min(ray.toSide, toFace)), m_air.couple != nullptr ? outside : gone};
    }
    return {std::max(0.0, toFace), next};
  }

  /// Where a ray leaves the whole stack, from inside it.
  Exit exitStack(const Ray& ray) const {
    return exit(ray, ray.direction.z() > 0 ? static_cast<int>(m_slabs.size()) - 1 : 0);
  }

  /// The slab at a depth, or the nearest one.
  int slabAt(double z) const;

  /// The distance to the nearest boundary.
  double safety(const G4ThreeVector& point, int index) const {
    const double toSide = std::min(m_halfX - std::abs(point.x()), m_halfY - std::abs(point.y()));
    if (index == outside) {
      return std::max(0.0, std::min({std::max({-toSide, front() - point.z(), point.z() - back()}),
                                     m_world.x() - std::abs(point.x()), m_world.y() - std::abs(point.y()),
                                     m_world.z() - std::abs(point.z())}));
    }
    return std::max(0.0, std::min({toSide, point.z() - m_slabs[index].zLow, m_slabs[index].zHigh - point.z()}));
  }

private:
  static double toWall(double position, double direction, double half) {
    return direction == 0 ? DBL_MAX : (std::copysign(half, direction) - position) / direction;
  }
  Exit exitAir(const Ray& ray) const;
  void append(Slab slab);

  std::vector<Slab> m_slabs;
  std::vector<int> m_firstSlabs;
  /// What fills the world. With no couple, a particle that leaves the stack is gone.
  Slab m_air{};
  G4ThreeVector m_world;
  double m_halfX;
  double m_halfY;
  bool m_periodic;
};

} // namespace calograin
