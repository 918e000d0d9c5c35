#pragma once

#include <G4AffineTransform.hh>

#include <memory>
#include <unordered_map>
#include <vector>

class G4LogicalVolume;
class G4NavigationHistory;
class G4VPhysicalVolume;

namespace calograin {

/// Finds the volumes along a straight line, one after another.
///
/// Geant4's navigator searches again at every boundary, since a track may have turned. In a world with thousands of
/// tracker modules that takes hundreds of microseconds for a line. This lists a volume's daughters on the line once.
class Sightline {
public:
  Sightline();
  ~Sightline();

  /// False where a volume is replicated or parameterised.
  static bool suitsGeometry();

  /// Starts in the volume that a navigator has just located.
  void startIn(const G4NavigationHistory& history);
  /// A new line, from a point in the present volume. Distances count from there.
  void aim(const G4ThreeVector& origin, const G4ThreeVector& direction);

  /// Null outside the world.
  const G4VPhysicalVolume* volume() const { return m_depth == 0 ? nullptr : m_levels[m_depth - 1].volume; }
  /// The distance at which the line leaves the present volume or enters a daughter, or any above `limit` if it is so.
  double nextBoundary(double limit);
  /// Goes over that boundary.
  void cross();

private:
  class Index;

  /// A daughter that the line may meet.
  struct Candidate {
    /// Unless it is exact, the line meets it no sooner.
    double distance;
    const G4VPhysicalVolume* daughter;
    bool exact;

    /// The nearest is on top of a heap.
    bool operator<(const Candidate& other) const { return distance > other.distance; }
  };

  struct Level {
    const G4VPhysicalVolume* volume;
    G4AffineTransform toLocal;
    /// The rest is found when first needed.
    bool surveyed;
    double exit;
    std::vector<Candidate> candidates;
  };

  void enter(const G4VPhysicalVolume& volume, const G4AffineTransform& toLocal);
  void survey(Level& level);
  G4ThreeVector pointIn(const G4AffineTransform& toLocal) const;

  std::unordered_map<const G4LogicalVolume*, std::unique_ptr<Index>> m_indexes;
  /// From the world inward. Only the first `m_depth` are in use, and the others keep their memory.
  std::vector<Level> m_levels;
  std::size_t m_depth = 0;
  G4ThreeVector m_origin;
  G4ThreeVector m_direction;
  double m_distance = 0;
};

} // namespace calograin
