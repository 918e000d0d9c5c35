#pragma once

#include "simulation/Stepper.h"
#include "simulation/Surroundings.h"

#include <memory>

namespace calograin {

/// Tracks whole showers, and passes each particle between the stepper and its surroundings.
class Tracker {
public:
  /// Becomes the navigator of Geant4's multiple scattering, until destroyed.
  explicit Tracker(const Survey& survey);
  ~Tracker();

  /// The particles to track next.
  Backlog& backlog() { return m_backlog; }

  /// Tracks the backlog and all its secondaries, and deletes them. For a sink that follows ways, a particle ends when
  /// it leaves its stack.
  void run(Sink& sink);

private:
  class Navigator;

  Backlog m_backlog;
  Physics m_physics{m_backlog};
  Stepper m_stepper{m_physics};
  Surroundings m_surroundings;
  std::unique_ptr<Navigator> m_navigator;
};

} // namespace calograin
