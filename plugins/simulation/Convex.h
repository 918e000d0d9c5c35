#pragma once

#include <G4ThreeVector.hh>

#include <algorithm>
#include <cfloat>
#include <vector>

namespace calograin {

/// A plane with an inside: the points for which `outward · point` is below `offset`.
struct Face {
  G4ThreeVector outward;
  double offset;

  /// Negative outside.
  double clearance(const G4ThreeVector& point) const { return offset - outward.dot(point); }
  bool operator==(const Face&) const = default;
};

/// What lies inside several faces. A straight line with both ends in it stays in it.
struct Convex {
  struct Exit {
    double distance = DBL_MAX;
    const Face* face = nullptr;
  };

  /// The distance to the nearest face. Negative outside.
  double clearance(const G4ThreeVector& point) const {
    double least = DBL_MAX;
    for (const Face& face : faces) {
      least = std::min(least, face.clearance(point));
    }
    return least;
  }

  bool contains(const G4ThreeVector& point) const { return clearance(point) > 0; }

  /// Where a straight line leaves, in units of `direction`. It is negative if the line has left before `origin`.
  Exit exit(const G4ThreeVector& origin, const G4ThreeVector& direction) const {
    Exit first;
    for (const Face& face : faces) {
      const double approach = face.outward.dot(direction);
      if (approach > 0 && face.clearance(origin) < first.distance * approach) {
        first = {face.clearance(origin) / approach, &face};
      }
    }
    return first;
  }

  /// An endless prism along z.
  static Convex rectangle(double xLow, double xHigh, double yLow, double yHigh) {
    return {{{{1, 0, 0}, xHigh}, {{0, 1, 0}, yHigh}, {{-1, 0, 0}, -xLow}, {{0, -1, 0}, -yLow}}};
  }

  std::vector<Face> faces;
};

} // namespace calograin
