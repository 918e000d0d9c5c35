#include "geometry/Chords.h"

#include <DD4hep/DD4hepUnits.h>

#include <Math/Vector3D.h>
#include <TGeoNode.h>
#include <TGeoTessellated.h>
#include <TGeoVolume.h>

#include <algorithm>

namespace calograin {
namespace {

  using Vector = ROOT::Math::XYZVector;

  /// More daughters than this are fibres or wires, which leave every cell in place and would take long to trace.
  constexpr std::size_t maxDaughters = 100;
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
  std::vector<Chord> through(const TGeoShape& solid, const Vector& start, const Vector& direction) {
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

  std::vector<Chord> without(const std::vector<Chord>& chords, const Chord& hole) {
    std::vector<Chord> left;
    for (const Chord& chord : chords) {
      left.push_back({chord.from, std::min(chord.to, hole.from)});
      left.push_back({std::max(chord.from, hole.to), chord.to});
    }
    std::erase_if(left, [](const Chord& chord) { return chord.to <= chord.from; });
    return left;
  }

} // namespace

Chords::Chords(const TGeoVolume& volume) : m_shape(volume.GetShape()) {
  addDaughters(volume, {});
  if (m_daughters.size() > maxDaughters) {
    m_daughters.clear();
  }
}

void Chords::addDaughters(const TGeoVolume& volume, const TGeoHMatrix& toMother) {
  for (int i = 0; i < volume.GetNdaughters() && m_daughters.size() <= maxDaughters; ++i) {
    const TGeoNode& node = *volume.GetNode(i);
    const TGeoHMatrix matrix = toMother * *node.GetMatrix();
    if (node.GetVolume()->IsAssembly()) {
      addDaughters(*node.GetVolume(), matrix);
    } else {
      m_daughters.push_back({node.GetVolume()->GetShape(), matrix});
    }
  }
}

std::vector<Chord> Chords::along(int axis, std::array<double, 3> point) const {
  const auto* box = static_cast<const TGeoBBox*>(m_shape);
  const double half[3] = {box->GetDX(), box->GetDY(), box->GetDZ()};
  for (double& coordinate : point) {
    coordinate *= dd4hep::mm;
  }
  point[axis] = box->GetOrigin()[axis] - half[axis] - dd4hep::mm;
  const Vector direction(axis == 0, axis == 1, axis == 2);

  std::vector<Chord> chords = through(*m_shape, {point[0], point[1], point[2]}, direction);
  for (const auto& [shape, toMother] : m_daughters) {
    double heading[3], start[3], turned[3];
    direction.GetCoordinates(heading);
    toMother.MasterToLocal(point.data(), start);
    toMother.MasterToLocalVect(heading, turned);
    for (const Chord& hole : through(*shape, {start[0], start[1], start[2]}, {turned[0], turned[1], turned[2]})) {
      chords = without(chords, hole);
    }
  }
  // Surfaces that coincide, such as a hole's end and the sensor's face, leave skins of no thickness.
  std::erase_if(chords, [](const Chord& chord) { return chord.to - chord.from < 10 * nudge; });
  for (Chord& chord : chords) {
    chord = {(point[axis] + chord.from) / dd4hep::mm, (point[axis] + chord.to) / dd4hep::mm};
  }
  return chords;
}

} // namespace calograin
