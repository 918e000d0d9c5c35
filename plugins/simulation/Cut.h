#pragma once

#include "simulation/Backlog.h"
#include "simulation/Library.h"
#include "simulation/Node.h"

namespace calograin {

/// Cuts a sub-shower, which was recorded with no bounds, to its site.
///
/// What happened after a particle first left the site is dropped. That particle is resumed there as a real one, so
/// cracks, corners and whatever lies beyond get what they would in full Geant4.
class Cut {
public:
  /// Resumed particles go to `backlog`. In a lone stack, those that have left it do not.
  Cut(Backlog& backlog, bool lone) : m_backlog(backlog), m_lone(lone) {}

  void apply(const SubShower& shower, const Offer& offer, const Match& match);

  /// Whether what comes after a waypoint of the last sub-shower happens.
  bool reaches(std::uint32_t waypoint) const { return m_whole || m_reached[waypoint]; }

private:
  void resume(const SubShower::Particle& particle, G4ThreeVector point, const Offer& offer, const Match& match);

  Backlog& m_backlog;
  bool m_lone;
  bool m_whole = true;
  std::vector<char> m_reached;
};

} // namespace calograin
