#include "simulation/Origins.h"

#include <DDG4/Factories.h>
#include <DDG4/Geant4EventAction.h>
#include <DDG4/Geant4Kernel.h>
#include <DDG4/Geant4Particle.h>
#include <DDG4/Geant4Primary.h>

#include <G4Track.hh>

namespace calograin {

Origins::Origins(dd4hep::sim::Geant4Context* context, const std::string& name) : Geant4TrackingAction(context, name) {
  eventAction().callAtBegin(this, &Origins::clear);
}

const Origins& Origins::of(const dd4hep::sim::Geant4Context& context) {
  return dynamic_cast<const Origins&>(*context.kernel().globalAction("Origins"));
}

void Origins::clear(const G4Event*) {
  m_byTrack.clear();
  m_tracks.clear();
}

void Origins::begin(const G4Track* track) {
  const int trackID = track->GetTrackID();
  if (const G4PrimaryParticle* primary = track->GetDynamicParticle()->GetPrimaryParticle()) {
    m_current = context()->event().extension<dd4hep::sim::Geant4PrimaryMap>()->get(primary)->id;
    m_tracks[m_current] = trackID;
  } else {
    m_current = ofTrack(track->GetParentID());
  }
  if (trackID >= static_cast<int>(m_byTrack.size())) {
    m_byTrack.resize(trackID + 1, unknown);
  }
  m_byTrack[trackID] = m_current;
}

} // namespace calograin

namespace dd4hep::sim {
using CalograinOrigins = calograin::Origins;
}
DECLARE_GEANT4ACTION(CalograinOrigins)
