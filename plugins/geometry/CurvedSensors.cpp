#include "geometry/CurvedSensors.h"

#include "geometry/Chords.h"
#include "geometry/Outline.h"

#include <TGeoScaledShape.h>
#include <TGeoTube.h>

#include <algorithm>
#include <numbers>

using nlohmann::json;

namespace calograin::geometry {
namespace {

  constexpr double turn = 2 * std::numbers::pi * perUnit;
  /// In mm. η has no value on the axis itself.
  constexpr double leastRadius = 1e-6;

  /// The points with radial * ρ + normal · x = level are a cylinder about the z axis, or a plane. A sensor fills a
  /// range of levels, in mm.
  struct Slab {
    double radial;
    Vector normal;
    Chord levels;

    double thickness() const { return levels.to - levels.from; }
  };

  /// The radii of a tube whose axis is the z axis.
  std::optional<Chord> radiiOf(const TGeoShape* solid, const TGeoHMatrix& toGrid) {
    // A mirrored placement holds its solid with a scale of -1 along z.
    if (const auto* scaled = dynamic_cast<const TGeoScaledShape*>(solid)) {
      const double* scale = scaled->GetScale()->GetScale();
      solid = scale[0] == 1 && scale[1] == 1 ? scaled->GetShape() : solid;
    }
    const Ray axis = Ray{{}, unitVector(2)}.inMother(toGrid);
    const bool isTube = solid->IsA() == TGeoTube::Class() || solid->IsA() == TGeoTubeSeg::Class();
    if (!isTube || axis.point.Rho() > touching || axis.direction.Rho() > 1e-9) {
      return std::nullopt;
    }
    const auto* tube = static_cast<const TGeoTube*>(solid);
    return Chord{tube->GetRmin() / dd4hep::mm, tube->GetRmax() / dd4hep::mm};
  }

  /// Whether a solid mostly has the whole thickness of its bounding box along an axis.
  bool isPlate(const TGeoShape& solid, int axis) {
    constexpr int trials = 8;
    const double thickness = 2 * Bounds(solid).half[axis];
    return trials / 2 <= std::ranges::count_if(pointsIn(solid, trials), [&](const Vector& point) {
             const std::vector<Chord> chords = through(solid, {point, unitVector(axis)});
             return chords.size() == 1 && chords[0].to - chords[0].from > 0.99 * thickness;
           });
  }

  std::optional<Slab> slabOf(const CurvedGrid& grid, const TGeoShape& solid, const TGeoHMatrix& toGrid) {
    const Bounds bounds(solid);
    const std::optional<Chord> radii = radiiOf(&solid, toGrid);
    const bool needsTube = grid.coordinate == "z" || grid.axes.size() == 3;
    if (needsTube || (grid.isProjective() && radii && radii->to - radii->from < 2 * bounds.half[2])) {
      return radii ? std::optional(Slab{1, {}, *radii}) : std::nullopt;
    }
    const int thinnest = std::ranges::min_element(bounds.half) - bounds.half.begin();
    const int axis = grid.isProjective() && !radii ? thinnest : 2;
    const Ray across = Ray{bounds.middle(), unitVector(axis)}.inMother(toGrid);
    const bool inwards = grid.isProjective() && across.point.Dot(across.direction) < 0;
    const Vector normal = inwards ? -across.direction : across.direction;
    const double level = across.point.Dot(normal);
    // From a point in its own plane, a plate is seen only edge on.
    if (!isPlate(solid, axis) || (grid.isProjective() && level <= bounds.half[axis])) {
      return std::nullopt;
    }
    return Slab{0, normal, {level - bounds.half[axis], level + bounds.half[axis]}};
  }

  /// Straight edges are curves here, and no two sensors look alike from the origin. So curves are followed less closely
  /// than in a Cartesian grid, and a box, which has no holes to find, gets few lines.
  Tracing tracingOf(const CurvedGrid& grid, const TGeoVolume& volume) {
    const bool isBox = volume.GetShape()->IsA() == TGeoBBox::Class() && volume.GetNdaughters() == 0;
    return {.step = isBox ? turn / 32 : 2 * grid.axes[1].pitch,
            .fewestSteps = isBox ? 4.0 : 32.0,
            .tolerance = grid.axes[0].pitch / 200,
            .thinned = true};
  }

  /// Finds a sensor's shadow in a grid's coordinates. At one φ, a level of a slab is a straight line in space.
  class Shadow {
  public:
    Shadow(const CurvedGrid& grid, const TGeoVolume& volume, const TGeoHMatrix& toGrid)
        : m_grid(grid), m_chords(volume), m_bounds(*volume.GetShape()), m_toGrid(toGrid),
          m_tracing(tracingOf(grid, volume)) {}

    std::vector<Polygon> of(const Slab& slab) const {
      std::vector<Polygon> polygons;
      const RegionEnds ends = [&](double phi) { return endsAt(phi, slab); };
      for (const Chord& range : azimuths()) {
        const auto found = traceOutline(ends, range, m_tracing);
        polygons.insert(polygons.end(), found.begin(), found.end());
      }
      return polygons;
    }

  private:
    /// The range of φ that the bounding box takes, or two if it lies across the seam.
    std::vector<Chord> azimuths() const {
      const auto phiOf = [&](const Vector& local) { return Ray{local, {}}.inMother(m_toGrid).point.Phi() * perUnit; };
      const double middle = phiOf(m_bounds.middle());
      double low = 0, high = 0;
      for (int corner = 0; corner < 8; ++corner) {
        const auto side = [&](int axis) { return (corner >> axis & 1) ? m_bounds.high(axis) : m_bounds.low(axis); };
        const double offset = std::remainder(phiOf({side(0), side(1), side(2)}) - middle, turn);
        low = std::min(low, offset);
        high = std::max(high, offset);
      }
      const double first = m_grid.seam, last = first + turn;
      if (high - low > turn / 2 - touching) {
        return {{first, last}};
      }
      std::vector<Chord> ranges;
      for (const double shifted : {middle - turn, middle, middle + turn}) {
        ranges.push_back({std::max(shifted + low, first), std::min(shifted + high, last)});
      }
      std::erase_if(ranges, [](const Chord& range) { return range.to - range.from < touching; });
      return ranges;
    }

    double coordinate(double radius, double z) const {
      if (!m_grid.isProjective()) {
        return m_grid.coordinate == "r" ? radius : z;
      }
      radius = std::max(radius, leastRadius);
      return perUnit * (m_grid.coordinate == "eta" ? std::asinh(z / radius) : std::atan2(radius, z));
    }

    /// A projective cell may hold only a corner of a thick sensor, so both faces count as well as the middle.
    std::vector<double> endsAt(double phi, const Slab& slab) const {
      const Vector outwards(std::cos(phi / perUnit), std::sin(phi / perUnit), 0);
      // In the half-plane of this φ, a level is the line a ρ + b z = level.
      const double a = slab.radial + slab.normal.Dot(outwards), b = slab.normal.z();
      const double norm = std::hypot(a, b);
      if (norm < 1e-9) {
        return {};
      }
      const Vector normal = (a * outwards + b * unitVector(2)) / norm;
      const Vector direction = (a * unitVector(2) - b * outwards) / norm;
      const auto [front, back] = slab.levels;
      std::vector<Chord> cuts;
      for (const double level : {front + edgePrecision, (front + back) / 2, back - edgePrecision}) {
        const Ray ray{normal * level / norm, direction};
        for (const Chord& chord : m_chords.along(ray.inDaughter(m_toGrid))) {
          const Vector from = ray.at(chord.from), to = ray.at(chord.to);
          // What has a negative radius lies at the opposite φ.
          const double fromRadius = std::max(from.Dot(outwards), 0.0), toRadius = std::max(to.Dot(outwards), 0.0);
          if (fromRadius + toRadius > 0) {
            const double one = coordinate(fromRadius, from.z()), other = coordinate(toRadius, to.z());
            cuts.push_back({std::min(one, other), std::max(one, other)});
          }
        }
      }
      return joined(cuts);
    }

    const CurvedGrid& m_grid;
    Chords m_chords;
    Bounds m_bounds;
    TGeoHMatrix m_toGrid;
    Tracing m_tracing;
  };

  /// One footprint, or for a grid in space one for each cell in the radius.
  using Shape = std::vector<std::vector<Polygon>>;

  Shape shapeOf(const CurvedGrid& grid, const Shadow& shadow, const Slab& slab) {
    if (grid.axes.size() == 2) {
      return {shadow.of(slab)};
    }
    Shape shape;
    for (const auto& [from, to] : grid.axes[2].divide(slab.levels.from, slab.levels.to)) {
      shape.push_back(shadow.of({slab.radial, slab.normal, {from, to}}));
    }
    return shape;
  }

  /// The lowest and highest value on each axis, or null for a shape that is empty.
  json extentsOf(const Shape& shape) {
    std::array<std::vector<double>, 2> values;
    for (const std::vector<Polygon>& footprint : shape) {
      for (const Polygon& polygon : footprint) {
        for (const auto& [u, phi] : polygon) {
          values[0].push_back(u);
          values[1].push_back(phi);
        }
      }
    }
    json extents;
    for (const std::vector<double>& each : values) {
      if (!each.empty()) {
        extents.push_back(json::array({std::ranges::min(each), std::ranges::max(each)}));
      }
    }
    return extents;
  }

  json listOf(const Vector& vector) { return {vector.x(), vector.y(), vector.z()}; }

  /// What sensors have in common if they look alike from the grid.
  struct Look {
    Slab slab;
    json entry;
  };

  std::optional<Look> lookOf(const CurvedGrid& grid, const TGeoVolume& volume, const TGeoHMatrix& toGrid,
                             ShapeList& shapes) {
    const std::optional<Slab> slab = slabOf(grid, *volume.GetShape(), toGrid);
    if (!slab) {
      return std::nullopt;
    }
    const Shape shape = shapeOf(grid, Shadow(grid, volume, toGrid), *slab);
    json extents = extentsOf(shape);
    if (extents.is_null()) {
      return std::nullopt;
    }
    if (grid.axes.size() == 3) {
      extents.push_back(json::array({slab->levels.from, slab->levels.to}));
    }
    const Vector& normal = slab->normal;
    return Look{*slab,
                {{"extents", extents},
                 {"shape", shapes.numberOf(shape)},
                 {"surface", {slab->radial, normal.x(), normal.y(), normal.z()}},
                 {"area", capacity(*volume.GetShape()) / slab->thickness()}}};
  }

} // namespace

json describeCurved(const CurvedGrid& grid, const std::vector<Sensor>& sensors, SensorKinds& kinds) {
  json listed = json::array();
  ShapeList shapes;
  std::map<const TGeoVolume*, std::optional<Look>> looks;
  for (const Sensor& sensor : sensors) {
    // A grid in the sensor's own frame sees the same of each copy.
    const TGeoVolume* volume = sensor.volume.ptr();
    if (grid.isProjective() || !looks.contains(volume)) {
      looks[volume] = lookOf(grid, *volume, grid.isProjective() ? sensor.toWorld : TGeoHMatrix(), shapes);
    }
    const std::optional<Look>& look = looks[volume];
    if (!look) {
      return nullptr;
    }
    kinds.add(look->slab.thickness(), sensor.volume);

    const TGeoHMatrix toWorld = grid.isProjective() ? TGeoHMatrix() : sensor.toWorld;
    const auto axis = [&](int i) { return Ray{{}, unitVector(i)}.inMother(toWorld); };
    // Discs that lie behind each other get one frame, and differ only in their levels.
    const double shift = grid.coordinate == "r" ? axis(2).point.Dot(axis(2).direction) : 0;
    json entry = look->entry;
    entry["id"] = sensor.id;
    entry["level"] = (look->slab.levels.from + look->slab.levels.to) / 2 + shift;
    entry["frame"] = {listOf(axis(2).at(-shift)), listOf(axis(0).direction), listOf(axis(1).direction),
                      listOf(axis(2).direction)};
    listed.push_back(std::move(entry));
  }
  return {{"coordinate", grid.coordinate}, {"grid", toJson(grid.axes)}, {"sensors", listed}, {"shapes", shapes.all}};
}

} // namespace calograin::geometry
