#include "simulation/Outline.h"

#include <CLHEP/Units/SystemOfUnits.h>
#include <G4AffineTransform.hh>
#include <G4DisplacedSolid.hh>
#include <G4VSolid.hh>

#include <array>

namespace calograin {
namespace {

  /// Probes keep this far inside the prism, so that they never run along the solid's surface.
  constexpr double inset = 1e-4 * CLHEP::mm;
  /// A polygon needs a cut for each side. More are taken for a curve, and each cuts deeper, so that few are needed.
  constexpr int exactCuts = 20;
  constexpr double deeperPerCut = 0.002;
  constexpr int mostCuts = 80;

  /// The middles of a solid and of the solids that it is made of. Any hole in it surrounds one of them.
  void addMiddles(const G4VSolid& solid, const G4AffineTransform& toPrism, std::vector<G4ThreeVector>& middles) {
    if (const G4DisplacedSolid* moved = solid.GetDisplacedSolidPtr()) {
      addMiddles(*moved->GetConstituentMovedSolid(), moved->GetDirectTransform() * toPrism, middles);
    } else if (solid.GetConstituentSolid(0) != nullptr) {
      addMiddles(*solid.GetConstituentSolid(0), toPrism, middles);
      addMiddles(*solid.GetConstituentSolid(1), toPrism, middles);
    } else {
      const auto corners = boundingCorners(solid);
      middles.push_back(toPrism.TransformPoint((corners.front() + corners.back()) / 2));
      middles.push_back(toPrism.TransformPoint({}));
    }
  }

  /// Starts from a rectangle around the solid, and cuts it down wherever a line inside it meets the solid's surface.
  class Carving {
  public:
    Carving(const G4VSolid& solid, const G4AffineTransform& toSolid, double zLow, double zHigh)
        : m_solid(solid), m_toSolid(toSolid) {
      const double margin = std::min(inset, (zHigh - zLow) / 4);
      m_depths = {zLow + margin, (zLow + zHigh) / 2, zHigh - margin};
      addMiddles(solid, toSolid.Inverse(), m_middles);

      double xLow = DBL_MAX, xHigh = -DBL_MAX, yLow = DBL_MAX, yHigh = -DBL_MAX;
      for (const G4ThreeVector& corner : boundingCorners(solid)) {
        const G4ThreeVector point = toSolid.InverseTransformPoint(corner);
        xLow = std::min(xLow, point.x());
        xHigh = std::max(xHigh, point.x());
        yLow = std::min(yLow, point.y());
        yHigh = std::max(yHigh, point.y());
      }
      m_outline = {Convex::rectangle(xLow, xHigh, yLow, yHigh),
                   {{xHigh, yLow, 0}, {xHigh, yHigh, 0}, {xLow, yHigh, 0}, {xLow, yLow, 0}}};
    }

    std::optional<Outline> finish() {
      for (int cuts = 0; cuts < mostCuts && m_outline.sides.clearance({}) > 2 * inset; ++cuts) {
        std::optional<Face> face = firstObstacle();
        if (!face) {
          return m_outline;
        }
        face->offset *= 1 - deeperPerCut * std::max(0, cuts - exactCuts);
        cut(*face);
      }
      return {};
    }

  private:
    /// The face across z that touches the surface where a line first leaves the solid, if it does.
    std::optional<Face> obstacle(const G4ThreeVector& from, const G4ThreeVector& to) const {
      const G4ThreeVector direction = (to - from).unit();
      const G4ThreeVector start = m_toSolid.TransformPoint(from);
      const G4ThreeVector along = m_toSolid.TransformAxis(direction);
      const double distance = m_solid.Inside(start) == kOutside ? 0 : m_solid.DistanceToOut(start, along);
      if (distance >= (to - from).mag()) {
        return {};
      }
      G4ThreeVector outward = m_toSolid.InverseTransformAxis(m_solid.SurfaceNormal(start + distance * along));
      outward.setZ(0);
      // A face that is nearly across z has no direction to trust.
      outward = outward.mag2() > 1e-12 && outward.dot(direction) > 0 ? outward.unit() : direction;
      return Face{outward, outward.dot(from + distance * direction)};
    }

    std::optional<Face> firstObstacle() const {
      std::vector<std::array<G4ThreeVector, 2>> lines;
      for (const G4ThreeVector& middle : m_middles) {
        const double depth = std::clamp(middle.z(), m_depths.front(), m_depths.back());
        if (middle.perp2() > 0 && m_outline.sides.clearance(middle) > inset) {
          lines.push_back({G4ThreeVector(0, 0, depth), G4ThreeVector(middle.x(), middle.y(), depth)});
        }
      }
      const double shrink = 1 - inset / m_outline.sides.clearance({});
      const std::vector<G4ThreeVector>& corners = m_outline.corners;
      for (const bool alongSides : {false, true}) {
        for (const double depth : m_depths) {
          const G4ThreeVector onAxis(0, 0, depth);
          for (std::size_t i = 0; i < corners.size(); ++i) {
            const G4ThreeVector next = onAxis + shrink * corners[(i + 1) % corners.size()];
            lines.push_back({alongSides ? next : onAxis, onAxis + shrink * corners[i]});
          }
        }
      }
      for (const auto& [from, to] : lines) {
        if (const std::optional<Face> face = obstacle(from, to)) {
          return face;
        }
      }
      return {};
    }

    /// Side i runs from corner i to the next.
    void cut(const Face& face) {
      const auto& [sides, corners] = m_outline;
      Outline kept;
      const auto keep = [&](const G4ThreeVector& corner, const Face& side) {
        if (!kept.corners.empty() && (corner - kept.corners.back()).mag2() < inset * inset) {
          kept.sides.faces.back() = side;
        } else {
          kept.corners.push_back(corner);
          kept.sides.faces.push_back(side);
        }
      };
      for (std::size_t i = 0; i < corners.size(); ++i) {
        const G4ThreeVector& next = corners[(i + 1) % corners.size()];
        const double here = face.clearance(corners[i]);
        const double there = face.clearance(next);
        if (here > 0) {
          keep(corners[i], sides.faces[i]);
        }
        if ((here > 0) != (there > 0)) {
          keep(corners[i] + here / (here - there) * (next - corners[i]), here > 0 ? face : sides.faces[i]);
        }
      }
      if (kept.corners.size() > 1 && (kept.corners.front() - kept.corners.back()).mag2() < inset * inset) {
        kept.corners.pop_back();
        kept.sides.faces.pop_back();
      }
      m_outline = kept.corners.size() < 3 ? Outline{Convex::rectangle(0, 0, 0, 0), {}} : kept;
    }

    const G4VSolid& m_solid;
    const G4AffineTransform& m_toSolid;
    std::array<double, 3> m_depths;
    std::vector<G4ThreeVector> m_middles;
    Outline m_outline;
  };

} // namespace

std::array<G4ThreeVector, 8> boundingCorners(const G4VSolid& solid) {
  G4ThreeVector low, high;
  solid.BoundingLimits(low, high);
  std::array<G4ThreeVector, 8> corners;
  for (int i = 0; i < 8; ++i) {
    corners[i] = {(i & 1 ? high : low).x(), (i & 2 ? high : low).y(), (i & 4 ? high : low).z()};
  }
  return corners;
}

std::optional<Outline> outlineOf(const G4VSolid& solid, const G4AffineTransform& toSolid, double zLow, double zHigh) {
  for (const double z : {zLow, zHigh}) {
    const G4ThreeVector onFace = toSolid.TransformPoint({0, 0, z});
    constexpr double leastCosine = 1 - 1e-12;
    if (solid.Inside(onFace) == kSurface &&
        std::abs(toSolid.InverseTransformAxis(solid.SurfaceNormal(onFace)).z()) < leastCosine) {
      return {};
    }
  }
  return Carving(solid, toSolid, zLow, zHigh).finish();
}

} // namespace calograin
