#pragma once

#include <DD4hep/Detector.h>

namespace calograin {

/// Turns each mirrored placement that holds sensors into a rotated placement of a reflected volume, which is the same
/// body. Geant4 would otherwise make the reflected volumes itself, and DD4hep would record no hit in them. Call it
/// before the geometry is converted for Geant4. A second call changes nothing.
void resolveMirrors(dd4hep::Detector& description);

} // namespace calograin
