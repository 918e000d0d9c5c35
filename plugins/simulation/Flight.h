#pragma once

#include <G4DynamicParticle.hh>
#include <G4Navigator.hh>

#include <optional>
#include <vector>

namespace calograin {

/// A particle's flight to the gun's position, in straight lines through a vacuum with no field. Geant4's tables decay
/// whatever does not live that long.
///
/// The vacuum ends at the plane across the beam through the gun's position. The clock reads zero when the first
/// particle would get there, so the times of hits do not depend on the distance.
class Flight {
public:
  struct Point {
    G4ThreeVector position;
    double time;
  };

  /// One particle's part of the flight.
  struct Leg {
    G4DynamicParticle particle;
    /// Its parent's place among the legs.
    std::optional<std::size_t> parent;
    Point start;
    /// Empty if it survives.
    std::optional<Point> decay{};
    /// Where tracking takes it over. Empty if it decays, flies backwards or misses the world.
    std::optional<Point> arrival{};
  };

  /// `target` is the gun's position, and must lie in the world.
  Flight(const G4DynamicParticle& particle, const G4ThreeVector& target, double distance);

  /// The first is the particle itself. Parents come before their daughters.
  const std::vector<Leg>& legs() const { return m_legs; }

private:
  void fly(std::size_t index);
  void decay(std::size_t index, const Point& point);
  /// The length that a leg flies in the vacuum if it does not decay. Infinite if it never leaves it.
  double lengthInVacuum(const Leg& leg);
  /// Whether no volume stands between the target and a point.
  bool inSight(const G4ThreeVector& point);

  G4ThreeVector m_target;
  G4ThreeVector m_axis;
  G4Navigator m_navigator;
  std::vector<Leg> m_legs;
};

} // namespace calograin
