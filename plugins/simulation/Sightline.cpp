#include "simulation/Sightline.h"

#include "simulation/Outline.h"

#include <CLHEP/Units/SystemOfUnits.h>
#include <G4LogicalVolume.hh>
#include <G4NavigationHistory.hh>
#include <G4PhysicalVolumeStore.hh>
#include <G4VSolid.hh>

#include <algorithm>
#include <span>

namespace calograin {
namespace {

  /// Solids are asked this far past a boundary, so that each crossing makes progress.
  constexpr double pastBoundary = 1e-6 * CLHEP::mm;

  G4AffineTransform toMother(const G4VPhysicalVolume& volume) {
    return {volume.GetRotation(), volume.GetTranslation()};
  }

  struct Box {
    G4ThreeVector low{DBL_MAX, DBL_MAX, DBL_MAX};
    G4ThreeVector high{-DBL_MAX, -DBL_MAX, -DBL_MAX};

    void include(const G4ThreeVector& point) {
      low = {std::min(low.x(), point.x()), std::min(low.y(), point.y()), std::min(low.z(), point.z())};
      high = {std::max(high.x(), point.x()), std::max(high.y(), point.y()), std::max(high.z(), point.z())};
    }

    /// Where a line enters, or DBL_MAX. `inverse` has one over each component of its direction.
    double entry(const G4ThreeVector& origin, const G4ThreeVector& inverse, double limit) const {
      double enters = 0;
      for (const int axis : {0, 1, 2}) {
        const double toLow = (low[axis] - pastBoundary - origin[axis]) * inverse[axis];
        const double toHigh = (high[axis] + pastBoundary - origin[axis]) * inverse[axis];
        enters = std::max(enters, std::min(toLow, toHigh));
        limit = std::min(limit, std::max(toLow, toHigh));
      }
      return enters <= limit ? enters : DBL_MAX;
    }

    /// Its middle, and its size as a fourth coordinate, which keeps a barrel's long tubes apart from small modules.
    double coordinate(int axis) const { return axis < 3 ? (low[axis] + high[axis]) / 2 : (high - low).mag(); }
  };

} // namespace

/// A tree of the boxes around a volume's daughters.
class Sightline::Index {
public:
  explicit Index(const G4LogicalVolume& volume) {
    std::vector<Node> leaves(volume.GetNoDaughters());
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      const G4VPhysicalVolume& daughter = *(leaves[i].daughter = volume.GetDaughter(i));
      for (const G4ThreeVector& corner : boundingCorners(*daughter.GetLogicalVolume()->GetSolid())) {
        leaves[i].box.include(toMother(daughter).TransformPoint(corner));
      }
    }
    add(leaves);
  }

  /// Adds the daughters whose boxes a line meets within `limit`, with `offset` added to each distance.
  void find(const G4ThreeVector& origin, const G4ThreeVector& direction, double limit, double offset,
            std::vector<Candidate>& found) const {
    const G4ThreeVector inverse(1 / direction.x(), 1 / direction.y(), 1 / direction.z());
    for (std::size_t i = 0; i < m_nodes.size();) {
      const Node& node = m_nodes[i];
      const double entry = node.box.entry(origin, inverse, limit);
      if (entry < DBL_MAX && node.daughter != nullptr) {
        found.push_back({offset + entry, node.daughter, false});
      }
      i += entry < DBL_MAX ? 1 : node.size;
    }
  }

private:
  /// It is followed by the nodes below it.
  struct Node {
    Box box;
    /// Null unless it is a leaf.
    const G4VPhysicalVolume* daughter = nullptr;
    /// With those below it.
    std::size_t size = 1;
  };

  void add(std::span<Node> leaves) {
    if (leaves.size() == 1) {
      m_nodes.push_back(leaves.front());
      return;
    }
    const std::size_t place = m_nodes.size();
    Node& node = m_nodes.emplace_back();
    for (const Node& leaf : leaves) {
      node.box.include(leaf.box.low);
      node.box.include(leaf.box.high);
    }
    const auto rangeOn = [&](int axis) {
      const auto [low, high] =
          std::ranges::minmax(leaves, {}, [&](const Node& leaf) { return leaf.box.coordinate(axis); });
      return std::pair(low.box.coordinate(axis), high.box.coordinate(axis));
    };
    const int axis =
        std::ranges::max({0, 1, 2, 3}, {}, [&](int each) { return rangeOn(each).second - rangeOn(each).first; });
    const auto [low, high] = rangeOn(axis);
    const auto upper =
        std::ranges::partition(leaves, [&](const Node& leaf) { return 2 * leaf.box.coordinate(axis) < low + high; });
    const bool split = upper.size() > 0 && upper.size() < leaves.size();
    const std::size_t first = split ? leaves.size() - upper.size() : leaves.size() / 2;
    add(leaves.first(first));
    add(leaves.subspan(first));
    m_nodes[place].size = m_nodes.size() - place;
  }

  std::vector<Node> m_nodes;
};

Sightline::Sightline() = default;
Sightline::~Sightline() = default;

bool Sightline::suitsGeometry() {
  return std::ranges::none_of(*G4PhysicalVolumeStore::GetInstance(), &G4VPhysicalVolume::IsReplicated);
}

void Sightline::startIn(const G4NavigationHistory& history) {
  m_depth = 0;
  for (int depth = 0; depth <= static_cast<int>(history.GetDepth()); ++depth) {
    enter(*history.GetVolume(depth), history.GetTransform(depth));
  }
}

void Sightline::enter(const G4VPhysicalVolume& volume, const G4AffineTransform& toLocal) {
  if (m_depth == m_levels.size()) {
    m_levels.emplace_back();
  }
  Level& level = m_levels[m_depth++];
  level.volume = &volume;
  level.toLocal = toLocal;
  level.surveyed = false;
}

void Sightline::aim(const G4ThreeVector& origin, const G4ThreeVector& direction) {
  m_origin = origin;
  m_direction = direction;
  m_distance = 0;
  for (Level& level : m_levels) {
    level.surveyed = false;
  }
}

G4ThreeVector Sightline::pointIn(const G4AffineTransform& toLocal) const {
  return toLocal.TransformPoint(m_origin + (m_distance + pastBoundary) * m_direction);
}

void Sightline::survey(Level& level) {
  const G4LogicalVolume& volume = *level.volume->GetLogicalVolume();
  const G4VSolid& solid = *volume.GetSolid();
  const G4ThreeVector point = pointIn(level.toLocal);
  const G4ThreeVector direction = level.toLocal.TransformAxis(m_direction);
  const double toExit = solid.Inside(point) == kOutside ? 0 : solid.DistanceToOut(point, direction);
  level.exit = m_distance + pastBoundary + toExit;
  level.surveyed = true;
  level.candidates.clear();
  if (volume.GetNoDaughters() > 0) {
    std::unique_ptr<Index>& index = m_indexes[&volume];
    if (!index) {
      index = std::make_unique<Index>(volume);
    }
    index->find(point, direction, toExit, m_distance, level.candidates);
    std::make_heap(level.candidates.begin(), level.candidates.end());
  }
}

double Sightline::nextBoundary(double limit) {
  Level& level = m_levels[m_depth - 1];
  if (!level.surveyed) {
    survey(level);
  }
  std::vector<Candidate>& heap = level.candidates;
  // One that the line has passed is asked again: it may be a ring, or overlap the daughter that was just left.
  while (!heap.empty() && heap.front().distance < std::min(limit, level.exit) &&
         (!heap.front().exact || heap.front().distance < m_distance)) {
    std::pop_heap(heap.begin(), heap.end());
    Candidate& candidate = heap.back();
    const G4VSolid& solid = *candidate.daughter->GetLogicalVolume()->GetSolid();
    const G4AffineTransform toDaughter = level.toLocal * toMother(*candidate.daughter).Inverse();
    const G4ThreeVector point = pointIn(toDaughter);
    const bool isInside = candidate.distance <= m_distance + pastBoundary && solid.Inside(point) == kInside;
    candidate.distance =
        isInside ? m_distance
                 : m_distance + pastBoundary + solid.DistanceToIn(point, toDaughter.TransformAxis(m_direction));
    candidate.exact = true;
    std::push_heap(heap.begin(), heap.end());
  }
  return std::max(m_distance, heap.empty() ? level.exit : std::min(level.exit, heap.front().distance));
}

void Sightline::cross() {
  const Level& level = m_levels[m_depth - 1];
  if (level.candidates.empty() || level.exit <= std::max(m_distance, level.candidates.front().distance)) {
    m_distance = std::max(m_distance, level.exit);
    --m_depth;
    return;
  }
  const Candidate& next = level.candidates.front();
  m_distance = next.distance;
  enter(*next.daughter, level.toLocal * toMother(*next.daughter).Inverse());
}

} // namespace calograin
