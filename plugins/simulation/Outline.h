#pragma once

#include "simulation/Convex.h"

#include <array>
#include <optional>

class G4AffineTransform;
class G4VSolid;

namespace calograin {

/// A convex prism along z.
struct Outline {
  Convex sides;
  /// At z = 0.
  std::vector<G4ThreeVector> corners;
};

/// A prism about the z axis that a solid fills from `zLow` to `zHigh`, or nothing if the solid's faces there are not
/// across z. It is the whole solid where that is a box. Of a ring it is the part on one side of the hole.
///
/// `toSolid` takes points from the prism's frame to the solid's.
std::optional<Outline> outlineOf(const G4VSolid& solid, const G4AffineTransform& toSolid, double zLow, double zHigh);

/// The corners of a solid's bounding box, in its own frame.
std::array<G4ThreeVector, 8> boundingCorners(const G4VSolid& solid);

} // namespace calograin
