#pragma once

#include "simulation/Convex.h"
#include "simulation/Path.h"

#include <G4AffineTransform.hh>
#include <G4TouchableHandle.hh>

#include <span>
#include <vector>

class G4MaterialCutsCouple;
class G4UserLimits;

namespace calograin {

/// One material between two planes of a stack.
struct Slab {
  double zLow;
  double zHigh;
  /// The place of its sides among the stack's outlines.
  int outline;
  G4TouchableHandle touchable;
  const G4MaterialCutsCouple* couple;
  G4UserLimits* limits;
  bool sensitive;

  /// The stack sets the rest. This is the number of sensors in front, and so the index of a slab that is one.
  int sensor = 0;
  int layer = 0;
  int section = 0;

  double thickness() const { return zHigh - zLow; }
  /// Whether particles fare the same in both, away from their sides.
  bool isLike(const Slab& other) const;
};

/// Slabs whose layers are all alike, or those between two such runs.
struct Section {
  int firstSlab;
  int endSlab;
  int firstLayer;
  int layers;
  bool periodic;
  /// One sensitive material throughout, so that every place looks the same.
  bool homogeneous;
  /// Inside it, the section cannot be told from one with no sides.
  Convex core;
};

/// A part of a calorimeter that is a row of flat slabs in a uniform field, such as a stave, or a part of an endcap.
/// Navigation there is an index and a subtraction.
///
/// Its methods take points in its own frame, where z is the normal of the slabs.
class Stack {
public:
  static constexpr int outside = -1;

  struct Exit {
    double distance;
    /// A slab, or `outside`. The path may still be beyond that slab's sides.
    int next;
    G4ThreeVector outward;
  };

  /// The slabs touch, in rising z. Outlines are prisms along z. The field is in the stack's frame.
  Stack(std::vector<Slab> slabs, std::vector<Convex> outlines, const G4AffineTransform& toLocal,
        const G4ThreeVector& field);

  const Slab& operator[](int index) const { return m_slabs[index]; }
  const std::vector<Slab>& slabs() const { return m_slabs; }
  const std::vector<Section>& sections() const { return m_sections; }
  std::span<const Slab> slabsOf(const Section& section) const {
    return {m_slabs.begin() + section.firstSlab, m_slabs.begin() + section.endSlab};
  }
  const Convex& sidesOf(int slab) const { return m_outlines[m_slabs[slab].outline]; }
  /// For the layer after the last, the number of slabs.
  int firstSlab(int layer) const { return m_firstSlabs[layer]; }
  double frontOf(int layer) const { return m_fronts[layer]; }
  int sensorsBefore(int layer) const {
    const int first = m_firstSlabs[layer];
    return first == 0 ? 0 : m_slabs[first - 1].sensor + m_slabs[first - 1].sensitive;
  }
  /// Those of its slabs, each once.
  const std::vector<G4UserLimits*>& limits() const { return m_limits; }
  bool homogeneous() const { return m_sections.size() == 1 && m_sections.front().homogeneous; }

  const G4AffineTransform& toLocal() const { return m_toLocal; }
  double fieldStrength() const { return m_fieldStrength; }
  const G4ThreeVector& fieldAxis() const { return m_fieldAxis; }
  void setField(const G4ThreeVector& field);

  /// The slab at a depth, or the nearest one.
  int slabAt(double z) const;
  /// A slab, or `outside`.
  int locate(const G4ThreeVector& point) const;

  /// Where a path leaves a slab. Where that is farther than `limit`, the distance is some length above it.
  Exit exit(const Path& path, int slab, double limit) const {
    const bool forward = path.start().direction.z() > 0;
    Exit nearest{DBL_MAX, outside, {}};
    const auto consider = [&](const Face& face, int next) {
      if (const double distance = path.lengthTo(face, limit); distance <= limit) {
        nearest = {distance, next, face.outward};
        limit = distance;
      }
    };
    const auto considerPlane = [&](bool back) {
      if (back) {
        consider({{0, 0, 1}, m_slabs[slab].zHigh}, slab + 1 < std::ssize(m_slabs) ? slab + 1 : outside);
      } else {
        consider({{0, 0, -1}, -m_slabs[slab].zLow}, slab - 1);
      }
    };
    considerPlane(forward);
    if (path.bends()) {
      considerPlane(!forward);
    }
    for (const Face& side : sidesOf(slab).faces) {
      if (side.clearance(path.start().position) < limit) {
        consider(side, outside);
      }
    }
    return nearest;
  }

  /// The distance to the nearest boundary.
  double safety(const G4ThreeVector& point, int index) const {
    const Slab& slab = m_slabs[index];
    return std::max(0.0, std::min({sidesOf(index).clearance(point), point.z() - slab.zLow, slab.zHigh - point.z()}));
  }

private:
  void addSection(int firstSlab, int endSlab, int period);
  Convex coreOf(std::span<const Slab> slabs) const;

  std::vector<Slab> m_slabs;
  std::vector<Convex> m_outlines;
  std::vector<Section> m_sections;
  std::vector<G4UserLimits*> m_limits;
  std::vector<int> m_firstSlabs;
  std::vector<double> m_fronts;
  G4AffineTransform m_toLocal;
  double m_fieldStrength = 0;
  G4ThreeVector m_fieldAxis;
};

/// Where a particle is. With no stack, it is in the rest of the detector.
struct Place {
  const Stack* stack = nullptr;
  int slab = Stack::outside;

  explicit operator bool() const { return stack != nullptr; }
};

} // namespace calograin
