#pragma once

#include "simulation/Physics.h"
#include "simulation/Sightline.h"
#include "simulation/Survey.h"

#include <optional>

class G4Navigator;
class G4SteppingManager;
class G4UserSteppingAction;

namespace calograin {

/// Tracks a particle wherever there is no stack: in trackers, cracks, coils and calorimeters of other shapes.
///
/// It uses Geant4's own stepping, without ddsim's particle handler. Photons and neutrons fly along a Sightline.
class Surroundings {
public:
  /// Geant4's stepping loses its user action, until this is destroyed.
  Surroundings(Physics& physics, Backlog& backlog, const Survey& survey);
  ~Surroundings();

  /// Returns where the particle has entered a stack, or no place if it has ended. The track's touchable is only where
  /// the search for its volume starts.
  Place track(G4Track& track, bool makesHits);

private:
  Place stepWithGeant4(G4Track& track, bool makesHits);
  /// These two return nothing if the particle goes on outside the stacks.
  std::optional<Place> locate(G4Track& track);
  std::optional<Place> fly(G4Track& track, bool makesHits);

  void scoreAfterFlight(const G4Track& track);

  Physics& m_physics;
  Backlog& m_backlog;
  const Survey& m_survey;
  G4SteppingManager& m_stepping;
  G4Navigator& m_navigator;
  G4UserSteppingAction* m_userAction;
  Sightline m_sightline;
  const bool m_hasSightlines = Sightline::suitsGeometry();
  /// For a track that has no touchable.
  G4TouchableHandle m_anywhere;
};

} // namespace calograin
