#pragma once

#include <DD4hep/Detector.h>

namespace calograin {

/// Makes DD4hep and Geant4 agree on the placements that hold sensors. Call it before the geometry is converted for
/// Geant4. A second call changes nothing.
///
/// - A mirrored placement becomes a rotated placement of a reflected volume, which is the same body. Geant4 would
///   otherwise make the reflected volumes itself, and DD4hep would record no hit in them.
/// - A row of replicas is centred in its mother, which is where Geant4 puts it whatever its stated start.
void resolvePlacements(dd4hep::Detector& description);

} // namespace calograin
