#pragma once

#include "simulation/Physics.h"
#include "simulation/Sink.h"

namespace calograin {

/// Tracks a particle through a stack with Geant4's own processes.
///
/// It stands in for G4Transportation and G4Navigator, with the same steps, boundaries and safety distances. In a field
/// a step is an exact helix. Photons and neutrons lose nothing along a step, so one flight takes them through any
/// number of slabs.
class Stepper {
public:
  explicit Stepper(Physics& physics);

  /// Returns true if the particle has left the stack, and goes on. It is then just outside.
  bool track(const Backlog::Entry& entry, Sink& sink);

  /// Where the particle is, while one is tracked.
  Place place() const { return {m_stack, m_slab}; }

private:
  void step();
  void fly();
  void score();
  Path pathOfStep(double proposed) const;
  /// Takes the track over a boundary at a point in the stack's frame. Returns false if it has left or is handed over.
  bool cross(const Stack::Exit& exit, const G4ThreeVector& point, double time);
  bool isAtStartOfLayer(const G4ThreeVector& point) const;
  /// Ends the track if the sink takes it.
  bool handOver(const G4ThreeVector& point, double time);
  State stateAt(const G4ThreeVector& point, double time) const;
  void passWaypoint(const G4ThreeVector& point, double time);
  bool inBlock() const { return m_stack->sections()[(*m_stack)[m_slab].section].homogeneous; }

  Physics& m_physics;
  /// Of the chords by which Geant4 would follow a curved track.
  double m_sagitta = 0;
  Sink* m_sink = nullptr;
  G4Track* m_track = nullptr;
  const Stack* m_stack = nullptr;
  int m_slab = Stack::outside;
  int m_waypoint = 0;
  /// Where the track was born or last interacted, in the stack's frame.
  G4ThreeVector m_flightStart;
};

} // namespace calograin
