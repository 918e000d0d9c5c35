#pragma once

#include "simulation/Stepper.h"

#include <CLHEP/Units/SystemOfUnits.h>

#include <bit>
#include <cstdint>
#include <optional>

namespace calograin {

/// A point on the grid of starting states that sub-showers are recorded from.
///
/// A particle goes to one of its two neighbours in energy, and one in angle, with the weights of a linear
/// interpolation. Every mean is then right to first order in the grid's spacing, whatever the particles' spectrum.
struct Node {
  std::uint8_t species;
  std::uint8_t energyIndex;
  std::uint8_t angleIndex;
  std::uint8_t backward;
  /// The layer behind the starting plane, in a stack whose layers differ. Otherwise 0.
  std::uint32_t layer;

  /// Nothing, for a particle that is never replayed.
  static std::optional<Node> choose(const Offer& offer, const Slabs& slabs);

  std::uint64_t key() const { return std::bit_cast<std::uint64_t>(*this); }
  const G4ParticleDefinition* particle() const;
  double kineticEnergy() const;
  /// The factor for the deposits of a particle that this node stands for.
  double scaleTo(double energy) const;
  /// In the xz plane.
  G4ThreeVector direction() const;
  /// dx / dz of that direction.
  double slope() const;
};

/// The kinetic energy below which particles are replayed. It is at most a tenth of the primary's, so that even a
/// small shower is made of many sub-showers.
inline double replayBelow(double primaryEnergy) { return std::min(200 * CLHEP::MeV, primaryEnergy / 10); }

} // namespace calograin
