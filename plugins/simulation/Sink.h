#pragma once

#include "simulation/Deposit.h"
#include "simulation/Stack.h"

namespace calograin {

/// What a particle is and does at one point, in the frame of its stack.
struct State {
  const G4ParticleDefinition* particle;
  double kineticEnergy;
  G4ThreeVector position;
  G4ThreeVector direction;
  double time;
};

/// A particle that the stepper offers to hand over: as it enters a layer, or anywhere in a homogeneous section.
struct Offer : State {
  Place place;

  const Section& section() const { return place.stack->sections()[(*place.stack)[place.slab].section]; }
  /// The layer behind the plane that it is on.
  int layerBehind() const { return (*place.stack)[place.slab].layer + (direction.z() < 0); }
};

/// Receives a shower from the stepper.
class Sink {
public:
  virtual ~Sink() = default;

  /// `waypoint` is the last one on the way from the first particle to this deposit.
  virtual void deposit(const Deposit& deposit, Place place, int waypoint) = 0;

  /// Returns true if the sink accounts for the rest of this particle.
  virtual bool takeOver(const Offer&) { return false; }

  /// A point that the rest of a track, and all its later secondaries, depend on: the end of a charged particle's step,
  /// or of a neutral one's straight `flight`. `slab` may be outside. Returns the waypoint that they come after.
  virtual int pass(int previous, const State&, int /*slab*/, double /*flight*/) { return previous; }

  /// Only particles with less kinetic energy are offered.
  double offerBelow = 0;
  /// `pass` is called only then.
  bool followsWays = false;
  /// Whether deposits outside the stacks go to the detector's sensitive actions.
  bool makesHits = false;
};

} // namespace calograin
