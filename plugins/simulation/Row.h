#pragma once

#include "simulation/Stack.h"

#include <optional>

class G4LogicalVolume;

namespace calograin {

/// The stack along the z axis of a frame whose origin lies in a sensor. It reaches as far, both ways, as the volumes on
/// that axis are flat and have the field of the origin. Nothing, if the sensor is not so.
///
/// It may cross an empty gap into another calorimeter, and ends at any sensitive volume that `isSensor` refuses.
std::optional<Stack> stackThrough(const G4AffineTransform& toLocal, bool (*isSensor)(const G4LogicalVolume&));

} // namespace calograin
