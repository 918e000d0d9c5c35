#pragma once

#include <DDG4/Geant4TrackingAction.h>

#include <unordered_map>
#include <vector>

class G4Event;

namespace calograin {

/// Follows which primary each track descends from. A primary is known by its ID in DD4hep's record of the event.
///
/// Where the generator has decided a decay, its products are primaries too.
class Origins : public dd4hep::sim::Geant4TrackingAction {
public:
  static constexpr int unknown = -1;

  Origins(dd4hep::sim::Geant4Context* context, const std::string& name);

  /// The one that the steering file has made.
  static const Origins& of(const dd4hep::sim::Geant4Context& context);

  void begin(const G4Track* track) override;

  int ofCurrentTrack() const { return m_current; }
  int ofTrack(int trackID) const {
    return trackID >= 0 && trackID < static_cast<int>(m_byTrack.size()) ? m_byTrack[trackID] : unknown;
  }
  /// Geant4's ID for the track of a primary.
  int trackOf(int primary) const { return m_tracks.at(primary); }

private:
  void clear(const G4Event*);

  std::vector<int> m_byTrack;
  std::unordered_map<int, int> m_tracks;
  int m_current = unknown;
};

} // namespace calograin
