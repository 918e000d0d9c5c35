#pragma once

#include "simulation/Deposit.h"
#include "simulation/Slabs.h"

#include <G4Step.hh>
#include <G4TouchableHandle.hh>
#include <G4TrackVector.hh>

#include <memory>
#include <unordered_map>

class G4VParticleChange;
class G4VProcess;

namespace calograin {

/// A particle that the stepper offers to hand over: on a plane between two layers, or anywhere in a homogeneous block.
struct Offer {
  const G4ParticleDefinition* particle;
  double kineticEnergy;
  G4ThreeVector position;
  G4ThreeVector direction;
  double time;
  /// The layer behind the plane.
  int layer;
};

/// Receives a shower from the stepper.
class Sink {
public:
  virtual ~Sink() = default;
  /// `waypoint` is the last one on the way from the first particle to this deposit.
  virtual void deposit(const Deposit& deposit, int sensor, int waypoint) = 0;
  /// Notes a point that the rest of a track, and all its later secondaries, depend on. Returns its label.
  virtual int addWaypoint(int previous, const G4ThreeVector&) { return previous; }
  /// Returns true if the sink accounts for the rest of this particle.
  virtual bool takeOver(const Offer&) { return false; }

  /// Only particles with less kinetic energy are offered.
  double offerBelow = 0;
};

/// Tracks showers through slabs with Geant4's own processes.
///
/// It stands in for G4SteppingManager, G4Transportation and G4Navigator, and calls every other process of the physics
/// list as they would, with the same steps, boundaries and safety distances. Photons lose nothing along a step, so one
/// flight takes them through any number of slabs. There must be no field and no step limit.
class Stepper {
public:
  /// Becomes the navigator of Geant4's multiple scattering, until destroyed.
  Stepper();
  ~Stepper();

  /// Why this physics list needs Geant4's own stepping, or nothing.
  static std::string obstacle();

  /// Tracks a particle and all its secondaries, and deletes them. The products of a decay that the generator has
  /// decided are primaries in their own right, and are returned untracked.
  G4TrackVector shower(G4Track* track, const Slabs& slabs, int slab, Sink& sink);

  /// A volume for those who ask a track for one. It is not where the track is.
  const G4TouchableHandle& touchable() const { return m_touchable; }

private:
  class Navigator;

  struct Processes {
    std::vector<G4VProcess*> all, atRest, alongLimits, alongActions, discrete;
  };

  struct Pending {
    G4Track* track;
    int slab;
    int waypoint;
  };

  const Processes& processesOf(const G4ParticleDefinition& particle);
  void track();
  void step();
  void stepAtRest();
  void flyPhoton();
  /// Sums the processes in a slab. With `chosen`, stops at the process that takes the sum to the threshold.
  double photonOpacity(int slab, G4VProcess** chosen = nullptr, double threshold = 0);
  void interact(G4VProcess& process);
  void collect(G4VParticleChange& change, const G4VProcess& process);
  void score();
  void setMedium(G4StepPoint& point, int slab) const;
  /// Moves the track into a slab. Returns false, and ends the track, if it is gone or handed over.
  bool enter(int slab, const G4ThreeVector& position, double time);
  bool handOver(const G4ThreeVector& position, double time, int layer);

  std::unique_ptr<Navigator> m_navigator;
  std::unordered_map<const G4ParticleDefinition*, Processes> m_processesByParticle;
  std::vector<Pending> m_pending;
  G4TrackVector m_generated;
  /// A photon's interactions per length at its present energy, by couple. Negative where not yet needed.
  std::vector<double> m_opacities;
  G4TouchableHandle m_touchable;
  G4Step m_step;

  const Slabs* m_slabs = nullptr;
  Sink* m_sink = nullptr;
  const Processes* m_processes = nullptr;
  G4Track* m_track = nullptr;
  int m_slab = 0;
  int m_waypoint = 0;
  int m_lastTrackID = 0;
  double m_previousStep = 0;
};

} // namespace calograin
