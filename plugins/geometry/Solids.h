#pragma once

#include <Math/Vector3D.h>

#include <array>
#include <vector>

class TGeoMatrix;
class TGeoShape;

namespace calograin::geometry {

using Vector = ROOT::Math::XYZVector;

/// Surfaces that coincide, such as a hole's end and a sensor's face, leave skins thinner than this, in mm.
constexpr double skin = 1e-6;

/// A stretch of a line, in mm.
struct Chord {
  double from, to;
};

/// A line without ends. Distances along it count from its point, which is in mm.
struct Ray {
  Vector point, direction;

  Vector at(double distance) const { return point + distance * direction; }
  /// The same line, seen from a volume that `toMother` places.
  Ray inDaughter(const TGeoMatrix& toMother) const;
  Ray inMother(const TGeoMatrix& toMother) const;
};

/// A solid's bounding box, in mm.
struct Bounds {
  explicit Bounds(const TGeoShape& solid);
  double low(int axis) const { return centre[axis] - half[axis]; }
  double high(int axis) const { return centre[axis] + half[axis]; }
  Vector middle() const { return {centre[0], centre[1], centre[2]}; }

  std::array<double, 3> centre, half;
};

/// Along x, y or z, for 0, 1 or 2.
inline Vector unitVector(int axis) { return Vector(axis == 0, axis == 1, axis == 2); }

/// Where a line is inside a solid, in rising order.
std::vector<Chord> through(const TGeoShape& solid, const Ray& ray);

/// Up to so many points that are spread through a solid. They are the same in every run.
std::vector<Vector> pointsIn(const TGeoShape& solid, int count);

/// In mm³. It is the same in every run, which ROOT's is not for a boolean solid.
double capacity(const TGeoShape& solid);

} // namespace calograin::geometry
