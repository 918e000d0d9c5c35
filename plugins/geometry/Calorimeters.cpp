#include "geometry/Calorimeters.h"

#include "geometry/CurvedSensors.h"
#include "geometry/Depths.h"
#include "geometry/Footprint.h"
#include "geometry/Sensors.h"
#include "geometry/StackLayout.h"

#include <DD4hep/detail/ObjectsInterna.h>

#include <TGeoBBox.h>

#include <algorithm>
#include <format>
#include <map>
#include <set>
#include <unordered_map>

using nlohmann::json;

namespace calograin {
namespace {

  using namespace geometry;

  /// One for a flat grid, and one for each cell along the third axis of a grid in space.
  json footprints(const std::vector<GridAxis>& axes, dd4hep::Volume volume) {
    const Bounds bounds(*volume->GetShape());
    const int w = normalOf(axes);
    const double pitch = std::min(axes[0].pitch, axes[1].pitch);
    std::vector<std::pair<double, double>> slices = {{bounds.low(w), bounds.high(w)}};
    if (axes.size() == 3) {
      slices = axes[2].divide(bounds.low(w), bounds.high(w));
    }
    json result = json::array();
    for (const auto& [low, high] : slices) {
      result.push_back(footprint(*volume.ptr(), {axes[0].direction, axes[1].direction, w, low, high, pitch}));
    }
    return result;
  }

  /// The keys "sensors" and "shapes" of a Cartesian grid. `kinds` counts the sensors.
  json describeCartesian(const std::vector<GridAxis>& axes, const std::vector<Sensor>& sensors, SensorKinds& kinds) {
    const int normal = normalOf(axes);
    json listed = json::array();
    ShapeList shapes;
    std::unordered_map<const TGeoVolume*, std::size_t> shapeNumbers;
    for (const auto& [volume, toWorld, id] : sensors) {
      const Bounds bounds(*volume->GetShape());
      const double* origin = toWorld.GetTranslation();
      const auto inWorld = [rotation = toWorld.GetRotationMatrix()](int axis, double length) {
        return json{length * rotation[axis], length * rotation[3 + axis], length * rotation[6 + axis]};
      };
      const bool box = volume->GetShape()->IsA() == TGeoBBox::Class();
      json sensor = {{"id", id},
                     {"origin", {origin[0] / dd4hep::mm, origin[1] / dd4hep::mm, origin[2] / dd4hep::mm}},
                     {"axes", json::array()},
                     {"extents", json::array()},
                     {"box", box}};
      for (const GridAxis& axis : axes) {
        sensor["axes"].push_back(inWorld(axis.direction, 1));
        sensor["extents"].push_back({bounds.low(axis.direction), bounds.high(axis.direction)});
      }
      if (axes.size() == 2 && std::abs(bounds.centre[normal]) > 1e-6) {
        sensor["middle"] = inWorld(normal, bounds.centre[normal]);
      }
      if (!box || volume->GetNdaughters() > 0) {
        const auto [entry, isNew] = shapeNumbers.try_emplace(volume.ptr());
        if (isNew) {
          entry->second = shapes.numberOf(footprints(axes, volume));
        }
        sensor["shape"] = entry->second;
      }
      kinds.add(2 * bounds.half[normal], volume);
      listed.push_back(std::move(sensor));
    }
    return {{"sensors", listed}, {"shapes", shapes.all}};
  }

  /// A few figures of a readout's first detector. Models record this text and compare it, so it must never change.
  std::string outline(const std::vector<GridAxis>& axes, std::size_t sensors, const StackLayout* layout) {
    std::string text = std::format("{} sensors in ", sensors);
    for (const GridAxis& axis : axes) {
      text += std::format("{}{:.5g}", &axis == axes.data() ? "" : " x ", axis.pitch);
    }
    text += " mm cells";
    if (layout != nullptr) {
      // A measured depth could round the other way in the last digit, so these are the driver's own sums.
      const auto& slabs = layout->slabs;
      const int lastLayer = std::find_if(slabs.rbegin(), slabs.rend(), [](auto& s) { return s.sensitive; })->layer;
      double length = 0, radiationLengths = 0;
      for (auto slab = slabs.begin(); slab != slabs.end() && slab->layer <= lastLayer; ++slab) {
        length += slab->zHigh - slab->zLow;
        radiationLengths += (slab->zHigh - slab->zLow) * dd4hep::mm / slab->material.radLength();
      }
      text += std::format(", {:.5g} mm and {:.3g} X0 deep", length, radiationLengths);
    }
    return text;
  }

  std::string outline(const CurvedGrid& grid, std::size_t sensors) {
    const auto& axes = grid.axes;
    const std::string first =
        grid.isProjective() ? std::format("{:.5g}", axes[0].pitch / perUnit) : std::format("{:.5g} mm", axes[0].pitch);
    const std::string third = axes.size() == 3 ? std::format(" x {:.5g} mm in r", axes[2].pitch) : "";
    return std::format("{} sensors in cells of {} in {} x {:.5g} in phi{}", sensors, first, grid.coordinate,
                       axes[1].pitch / perUnit, third);
  }

  std::vector<std::uint64_t> idsOf(const std::vector<Sensor>& sensors) {
    std::vector<std::uint64_t> ids;
    std::ranges::transform(sensors, std::back_inserter(ids), &Sensor::id);
    return ids;
  }

  /// All but the depths. `detectors` are the names of those that share the readout, and `depths` measures them.
  json describeReadout(dd4hep::Detector& description, dd4hep::Readout readout,
                       const std::vector<std::string>& detectors, Depths& depths) {
    const std::vector<GridAxis> axes = gridAxes(readout.segmentation());
    std::vector<Sensor> sensors;
    std::vector<std::size_t> counts;
    std::set<std::string> unsaturated;
    bool listed = true;
    for (const std::string& name : detectors) {
      Sensors found(description.worldVolume(), description.sensitiveDetector(name));
      counts.push_back(found.count);
      unsaturated.merge(found.unsaturated);
      sensors.insert(sensors.end(), found.list.begin(), found.list.end());
      listed = listed && !found.tooMany();
      if (listed) {
        depths.add(description, name, idsOf(found.list));
      }
    }
    json result = {{"encoding", readout.idSpec().fieldDescription()},
                   {"grid", toJson(axes)},
                   {"unsaturated", unsaturated},
                   {"sensors", json::array()}};
    if (!listed) {
      return result;
    }
    SensorKinds kinds;
    if (!axes.empty()) {
      result.update(describeCartesian(axes, sensors, kinds));
      result["outline"] = outline(axes, counts.front(), stackLayout(description.detector(detectors.front())));
      result["sensitive"] = kinds.text();
      return result;
    }
    result["volume_ids"] = idsOf(sensors);
    if (const std::optional<CurvedGrid> grid = curvedGrid(readout); grid && !sensors.empty()) {
      if (json curved = describeCurved(*grid, sensors, kinds); !curved.is_null()) {
        result["curved"] = std::move(curved);
        result["outline"] = outline(*grid, counts.front());
        result["sensitive"] = kinds.text();
      }
    }
    return result;
  }

  void addDepths(json measured, json& calorimeter) {
    if (measured.is_null()) {
      return;
    }
    calorimeter["absorbers"] = std::move(measured["absorbers"]);
    calorimeter["in_front"] = std::move(measured["in_front"]);
    if (calorimeter.contains("volume_ids")) {
      calorimeter["volume_depths"] = std::move(measured["depths"]);
    }
    for (std::size_t i = 0; i < calorimeter["sensors"].size(); ++i) {
      calorimeter["sensors"][i]["depth"] = std::move(measured["depths"][i]);
    }
  }

} // namespace

json describeCalorimeters(dd4hep::Detector& description) {
  std::map<std::string, std::vector<std::string>> detectorsByReadout;
  for (const auto& [name, handle] : description.sensitiveDetectors()) {
    const dd4hep::SensitiveDetector sensitive = handle;
    if (sensitive.type().find("alorimeter") != std::string::npos && description.detector(name).placement().isValid()) {
      detectorsByReadout[sensitive.readout().name()].push_back(name);
    }
  }
  Depths depths;
  std::map<std::string, json> readouts;
  for (const auto& [name, detectors] : detectorsByReadout) {
    readouts[name] = describeReadout(description, description.readout(name), detectors, depths);
  }
  json collections = json::object();
  for (auto& [name, calorimeter] : readouts) {
    addDepths(depths.describe(detectorsByReadout[name]), calorimeter);
    const dd4hep::Readout readout = description.readout(name);
    if (readout->hits.empty()) {
      collections[name] = calorimeter;
    }
    for (const auto& part : readout->hits) {
      collections[part.name] = calorimeter;
      if (!part.key.empty()) {
        collections[part.name]["part"] = {{"field", part.key}, {"first", part.key_min}, {"last", part.key_max}};
      }
    }
  }
  return collections;
}

} // namespace calograin
