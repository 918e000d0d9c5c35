#pragma once

#include "simulation/Stack.h"

#include <G4Track.hh>
#include <G4TrackVector.hh>

namespace calograin {

/// The particles of a shower that wait to be tracked. It owns them.
struct Backlog {
  struct Entry {
    G4Track* track;
    Place place;
    int waypoint;
  };

  void add(G4Track* track, Place place, int waypoint = 0) {
    if (track->GetDynamicParticle()->GetPrimaryParticle() != nullptr) {
      generated.push_back(track);
      return;
    }
    track->SetTrackID(++lastTrackID);
    entries.push_back({track, place, waypoint});
  }

  std::vector<Entry> entries;
  /// The products of decays that the generator has decided. They are primaries in their own right.
  G4TrackVector generated;
  int lastTrackID = 0;
};

} // namespace calograin
