#include "geometry/Solids.h"

#include <DD4hep/DD4hepUnits.h>

#include <TGeoCompositeShape.h>
#include <TGeoMatrix.h>
#include <TGeoScaledShape.h>
#include <TGeoTessellated.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace calograin::geometry {
namespace {

  /// They give the volume of a plate to about a thousandth.
  constexpr int linesPerVolume = 128;
  constexpr int trialLines = 8;
  /// A step across a surface, well above TGeo's tolerance.
  constexpr double nudge = 1e-7 * dd4hep::mm;
  /// Ends the walk of a ray that runs along a surface.
  constexpr int maxCrossings = 10'000;

  /// TGeo navigates a tessellated solid as if it were its bounding box, so we cross its facets ourselves.
  std::vector<Chord> throughFacets(const TGeoTessellated& solid, const Vector& start, const Vector& direction) {
    std::vector<double> crossings;
    for (int i = 0; i < solid.GetNfacets(); ++i) {
      const TGeoFacet& facet = solid.GetFacet(i);
      const auto corner = [&](int k) {
        const auto& vertex = solid.GetVertex(facet[k % facet.GetNvert()]);
        return Vector(vertex.x(), vertex.y(), vertex.z()) - start;
      };
      const Vector normal = (corner(1) - corner(0)).Cross(corner(2) - corner(0)).Unit();
      const double slope = normal.Dot(direction);
      // The line pierces a convex facet if it passes all its edges on the same side.
      bool pierces = std::abs(slope) > 1e-12;
      for (int k = 0; k < facet.GetNvert() && pierces; ++k) {
        pierces = corner(k).Cross(corner(k + 1)).Dot(direction) * slope > -1e-12;
      }
      if (pierces) {
        crossings.push_back(normal.Dot(corner(0)) / slope);
      }
    }
    std::ranges::sort(crossings);
    // Two facets give the same crossing on the edge between them.
    const auto repeats = std::ranges::unique(crossings, [](double a, double b) { return b - a < nudge; });
    crossings.erase(repeats.begin(), repeats.end());
    std::vector<Chord> chords;
    for (std::size_t i = 0; i + 1 < crossings.size(); i += 2) {
      chords.push_back({crossings[i], crossings[i + 1]});
    }
    return chords;
  }

  /// The distances from `start` between which a line is inside a solid, in TGeo's units.
  std::vector<Chord> aheadOf(const TGeoShape& solid, const Vector& start, const Vector& direction) {
    if (const auto* tessellated = dynamic_cast<const TGeoTessellated*>(&solid)) {
      return throughFacets(*tessellated, start, direction);
    }
    double heading[3], point[3];
    direction.GetCoordinates(heading);
    const auto moveTo = [&](double distance) {
      (start + distance * direction).GetCoordinates(point);
      return point;
    };
    std::vector<Chord> chords;
    double from = 0;
    for (int crossing = 0; crossing < maxCrossings; ++crossing) {
      const bool inside = solid.Contains(moveTo(from + nudge));
      const double step = inside ? solid.DistFromInside(point, heading, 3) : solid.DistFromOutside(point, heading, 3);
      if (!(step < TGeoShape::Big() / 2)) {
        break;
      }
      const double to = from + nudge + std::max(step, 0.0);
      if (solid.Contains(moveTo((from + to) / 2))) {
        chords.push_back({from, to});
      }
      from = to;
    }
    return chords;
  }

  /// The i-th of a sequence that fills the range from 0 to 1 evenly, however soon it stops.
  double scattered(int i, double irrational) { return std::fmod((i + 1) * irrational, 1.0); }

  /// Parallel lines that fill a solid's bounding box evenly.
  class Bundle {
  public:
    /// They run along the axis on which most of them meet the solid: across a thin shell, and along a plate.
    explicit Bundle(const TGeoShape& solid) : m_bounds(solid) {
      std::array<int, 3> longestFirst = {0, 1, 2};
      std::ranges::stable_sort(longestFirst, std::greater(), [&](int axis) { return m_bounds.half[axis]; });
      const auto [a, b, c] = longestFirst;
      std::array<int, 3> best = longestFirst;
      int mostMet = 0;
      for (const std::array<int, 3>& axes : {std::array{a, b, c}, std::array{b, a, c}, std::array{c, a, b}}) {
        m_axes = axes;
        int met = 0;
        for (int i = 0; i < trialLines && mostMet < trialLines; ++i) {
          met += !through(solid, line(i, trialLines)).empty();
        }
        if (met > mostMet) {
          mostMet = met;
          best = axes;
        }
      }
      m_axes = best;
    }

    Ray line(int i, int count) const {
      const auto [along, wide, narrow] = m_axes;
      const auto place = [&](int axis, double part) {
        return unitVector(axis) * std::lerp(m_bounds.low(axis), m_bounds.high(axis), part);
      };
      return {place(wide, (i + 0.5) / count) + place(narrow, scattered(i, std::numbers::phi)), unitVector(along)};
    }

    double crossSection() const { return 4 * m_bounds.half[m_axes[1]] * m_bounds.half[m_axes[2]]; }

  private:
    Bounds m_bounds;
    std::array<int, 3> m_axes;
  };

  using Transform = void (TGeoMatrix::*)(const double*, double*) const;

  Vector transformed(const TGeoMatrix& matrix, Transform transform, const Vector& vector) {
    double given[3], result[3];
    vector.GetCoordinates(given);
    (matrix.*transform)(given, result);
    return {result[0], result[1], result[2]};
  }

} // namespace

Ray Ray::inDaughter(const TGeoMatrix& toMother) const {
  return {transformed(toMother, &TGeoMatrix::MasterToLocal, point * dd4hep::mm) / dd4hep::mm,
          transformed(toMother, &TGeoMatrix::MasterToLocalVect, direction)};
}

Ray Ray::inMother(const TGeoMatrix& toMother) const {
  return {transformed(toMother, &TGeoMatrix::LocalToMaster, point * dd4hep::mm) / dd4hep::mm,
          transformed(toMother, &TGeoMatrix::LocalToMasterVect, direction)};
}

Bounds::Bounds(const TGeoShape& solid) {
  const auto& box = static_cast<const TGeoBBox&>(solid);
  half = {box.GetDX() / dd4hep::mm, box.GetDY() / dd4hep::mm, box.GetDZ() / dd4hep::mm};
  for (int axis = 0; axis < 3; ++axis) {
    centre[axis] = box.GetOrigin()[axis] / dd4hep::mm;
  }
}

std::vector<Chord> through(const TGeoShape& solid, const Ray& ray) {
  const Bounds bounds(solid);
  const double reach = std::hypot(bounds.half[0], bounds.half[1], bounds.half[2]) + 1;
  const double nearest = (bounds.middle() - ray.point).Dot(ray.direction);
  if ((ray.at(nearest) - bounds.middle()).R() > reach) {
    return {};
  }
  const double start = nearest - reach;
  std::vector<Chord> chords = aheadOf(solid, ray.at(start) * dd4hep::mm, ray.direction);
  for (Chord& chord : chords) {
    chord = {start + chord.from / dd4hep::mm, start + chord.to / dd4hep::mm};
  }
  return chords;
}

std::vector<Vector> pointsIn(const TGeoShape& solid, int count) {
  const Bundle bundle(solid);
  std::vector<Vector> points;
  for (int i = 0; i < count; ++i) {
    const Ray ray = bundle.line(i, count);
    if (const std::vector<Chord> chords = through(solid, ray); !chords.empty()) {
      const Chord& chord = chords[i % chords.size()];
      points.push_back(ray.at(std::lerp(chord.from, chord.to, scattered(i, std::numbers::sqrt2))));
    }
  }
  return points;
}

double capacity(const TGeoShape& solid) {
  if (const auto* scaled = dynamic_cast<const TGeoScaledShape*>(&solid)) {
    const double* scale = scaled->GetScale()->GetScale();
    return capacity(*scaled->GetShape()) * std::abs(scale[0] * scale[1] * scale[2]);
  }
  if (solid.IsA() != TGeoCompositeShape::Class() && solid.IsA() != TGeoTessellated::Class()) {
    return solid.Capacity() / dd4hep::mm3;
  }
  const Bundle bundle(solid);
  double length = 0;
  for (int i = 0; i < linesPerVolume; ++i) {
    for (const Chord& chord : through(solid, bundle.line(i, linesPerVolume))) {
      length += chord.to - chord.from;
    }
  }
  return bundle.crossSection() * length / linesPerVolume;
}

} // namespace calograin::geometry
