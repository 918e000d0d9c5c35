#pragma once

#include "simulation/Patterns.h"

#include <CLHEP/Units/SystemOfUnits.h>

#include <bit>
#include <cstdint>
#include <optional>

namespace calograin {

/// A point on the grid of starting states that sub-showers are recorded from.
///
/// A particle goes to one of its two neighbours in energy, and one in each angle, with the weights of a linear
/// interpolation. Every mean is then right to first order in the grid's spacing, whatever the particles' spectrum.
struct Node {
  std::uint16_t species : 2;
  std::uint16_t energyIndex : 10;
  /// Of the field's azimuth about the normal, from the particle's. It is 0 where the field has no part across.
  std::uint16_t fieldIndex : 4;
  /// Of the angle from the normal. It is negative, and one less, for a particle that flies backward.
  std::int16_t angleIndex;
  std::uint16_t pattern;
  /// The layer behind the starting plane, in a section whose layers differ. Otherwise 0.
  std::uint16_t layer;

  std::uint64_t key() const { return std::bit_cast<std::uint64_t>(*this); }
  const G4ParticleDefinition* particle() const;
  double kineticEnergy() const;
  bool backward() const { return angleIndex < 0; }
  /// In the xz plane.
  G4ThreeVector direction() const;
  /// dx / dz of that direction.
  double slope() const;
  G4ThreeVector field(const Pattern& of) const;
};

/// A node for a particle, and how that node's sub-showers are laid into the particle's stack.
struct Match {
  Node node;
  const Site* site;
  G4ThreeVector origin;
  /// Where the axes of a recorded sub-shower point.
  G4ThreeVector x, y, z;
  /// The factor for its energies.
  double scale;
  /// The sub-shower holds only up to this time after its start.
  double timeLeft;

  /// Nothing, for a particle that is not replayed there.
  static std::optional<Match> choose(const Offer& offer, const Patterns& patterns);

  G4ThreeVector turn(const float (&vector)[3]) const { return vector[0] * x + vector[1] * y + vector[2] * z; }
  G4ThreeVector place(const float (&point)[3]) const { return origin + turn(point); }
};

/// The kinetic energy below which particles are replayed. It is at most a tenth of the primary's, so that even a
/// small shower is made of many sub-showers.
///
/// Where sub-showers are cut and resumed, each costs more, and fewer and larger ones are quicker.
inline double replayBelow(double primaryEnergy, const Patterns& patterns) {
  return std::min(patterns.resumes() ? 1 * CLHEP::GeV : 200 * CLHEP::MeV, primaryEnergy / 10);
}

} // namespace calograin
