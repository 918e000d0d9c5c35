#pragma once

#include "simulation/Library.h"
#include "simulation/Node.h"
#include "simulation/Tracker.h"

#include <map>

namespace calograin {

/// Records sub-showers with full Geant4, each in its pattern with no bounds.
class Recorder : private Sink {
public:
  /// The tracker's backlog must be empty whenever a sub-shower is recorded.
  Recorder(Tracker& tracker, const Patterns& patterns);

  /// It is valid until the next.
  SubShower record(const Node& node);

private:
  struct Candidate {
    SubShower::Waypoint waypoint;
    int layer;
    /// Its place among the stored waypoints, or -1.
    int label;
  };

  int pass(int previous, const State& state, int slab, double flight) override;
  void deposit(const Deposit& deposit, Place place, int waypoint) override;
  bool needsWaypoint(const Candidate& last, const State& state, int slab, double flight) const;
  /// Stores a waypoint and those before it.
  std::uint32_t keep(std::uint32_t candidate);

  Tracker& m_tracker;
  const Patterns& m_patterns;
  std::map<int, Stack> m_extended;

  const Stack* m_stack = nullptr;
  G4ThreeVector m_origin;
  int m_firstSensor = 0;
  std::vector<Candidate> m_candidates;
  std::vector<SubShower::Waypoint> m_waypoints;
  std::vector<SubShower::Particle> m_particles;
  std::vector<SubShower::Segment> m_segments;
  SubShower::Extent m_extent{};
};

} // namespace calograin
