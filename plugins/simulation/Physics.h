#pragma once

#include "simulation/Backlog.h"

#include <G4MaterialCutsCouple.hh>
#include <G4Step.hh>

#include <unordered_map>

class G4VParticleChange;
class G4VProcess;

namespace calograin {

/// Calls the processes of the physics list for one track at a time, as G4SteppingManager would. Who uses it moves the
/// track.
class Physics {
public:
  /// A particle's processes, without its transport.
  struct Processes {
    std::vector<G4VProcess*> all, atRest, alongLimits, alongActions, discrete;
    /// Those that act only in a volume with user limits.
    std::vector<G4VProcess*> limiters;
    /// What the last user limits meant for this particle.
    const G4UserLimits* limits = nullptr;
    double longestStep = DBL_MAX;
    bool limitsMore = false;

    bool isCharged() const { return !alongActions.empty(); }
  };

  struct Limit {
    double length = DBL_MAX;
    G4StepStatus status = fPostStepDoItProc;
    G4VProcess* interaction = nullptr;
  };

  explicit Physics(Backlog& backlog);

  /// Why this physics list needs Geant4's own stepping, or nothing.
  static std::string obstacle();

  Processes& processesOf(const G4ParticleDefinition& particle);
  /// Whether this is a photon or a neutron, to which nothing happens between its interactions unless it is cut.
  static bool fliesFreely(const G4Track& track);
  /// Whether a volume's limits could end such a particle. A limit on its steps changes nothing.
  static bool mayCut(G4UserLimits* limits, const G4Track& track);

  /// The track must have a touchable.
  void start(G4Track& track, const G4MaterialCutsCouple& couple);
  void finish();
  void beginStep();
  /// Where the next secondaries start.
  void setOrigin(Place place, int waypoint) {
    m_place = place;
    m_waypoint = waypoint;
  }

  /// How far the processes let the next step go.
  Limit proposeStep(const Slab& slab);
  /// Applies the continuous processes to a step whose end has been set.
  void actAlongStep();
  void interact(G4VProcess& process);
  void actAtRest();

  /// Forgets the opacities, which depend on the particle's energy.
  void beginFlight();
  /// The particle's interactions per length.
  double opacity(const G4MaterialCutsCouple& couple) {
    Known& known = m_opacities[couple.GetIndex()];
    if (known.flight != m_flight) {
      known = {sumOpacities(couple), m_flight};
    }
    return known.opacity;
  }
  /// Moves the particle to the end of its flight, and leaves it about to interact.
  void endFlight(const G4ThreeVector& position, double length, const G4MaterialCutsCouple& couple);
  /// `inLastVolume` is the part of the flight's length after its last boundary.
  void interactAfterFlight(double inLastVolume);

  static void setMedium(G4StepPoint& point, const G4MaterialCutsCouple& couple);
  static bool isAlive(const G4Track& track) {
    return track.GetTrackStatus() != fStopAndKill && track.GetTrackStatus() != fKillTrackAndSecondaries;
  }

  const Processes& processes() const { return *m_processes; }
  G4Step& step() { return m_step; }

private:
  struct Known {
    double opacity = 0;
    std::uint64_t flight = 0;
  };

  /// With `chosen`, also finds the process that takes the sum to the threshold.
  double sumOpacities(const G4MaterialCutsCouple& couple, G4VProcess** chosen = nullptr, double threshold = 0);
  void readLimits(G4UserLimits& limits);
  void collect(G4VParticleChange& change, const G4VProcess& process);

  Backlog& m_backlog;
  std::unordered_map<const G4ParticleDefinition*, Processes> m_processesByParticle;
  /// By couple.
  std::vector<Known> m_opacities;
  std::uint64_t m_flight = 0;
  G4Step m_step;

  Processes* m_processes = nullptr;
  G4Track* m_track = nullptr;
  double m_previousStep = 0;
  Place m_place;
  int m_waypoint = 0;
};

} // namespace calograin
