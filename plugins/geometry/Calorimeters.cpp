#include "geometry/Calorimeters.h"

#include "geometry/Birks.h"
#include "geometry/Footprint.h"
#include "geometry/Grid.h"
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

  /// Beyond this a detector is built of real cells, whose hits already carry their centres.
  constexpr std::size_t maxSensors = 20'000;

  /// A solid's bounding box, in mm.
  struct Bounds {
    explicit Bounds(dd4hep::Volume volume) {
      const auto* box = static_cast<const TGeoBBox*>(volume->GetShape());
      half = {box->GetDX() / dd4hep::mm, box->GetDY() / dd4hep::mm, box->GetDZ() / dd4hep::mm};
      for (int axis = 0; axis < 3; ++axis) {
        centre[axis] = box->GetOrigin()[axis] / dd4hep::mm;
      }
    }
    double low(int axis) const { return centre[axis] - half[axis]; }
    double high(int axis) const { return centre[axis] + half[axis]; }

    std::array<double, 3> centre, half;
  };

  /// The sensors of the detectors that share a readout.
  class SensorList {
  public:
    explicit SensorList(dd4hep::Readout readout) : axes(gridAxes(readout.segmentation())), m_readout(readout) {}

    /// Returns how many sensors the detector has.
    std::size_t addDetector(dd4hep::Volume world, dd4hep::SensitiveDetector detector) {
      m_detector = detector;
      m_counts.clear();
      const std::size_t found = count(world);
      listed = listed && found <= maxSensors;
      if (listed) {
        visitDaughters(world, {}, {});
      }
      return found;
    }

    /// How many sensors there are of each thickness and material.
    std::string kinds() const {
      std::string text;
      for (const auto& [kind, number] : m_kinds) {
        text += std::format("{}{} of {}", text.empty() ? "" : ", ", number, kind);
      }
      return text;
    }

    const std::vector<GridAxis> axes;
    /// There are few enough sensors to list.
    bool listed = true;
    /// Without a Cartesian grid, only the sensors' IDs are listed.
    std::vector<std::uint64_t> volumeIDs;
    json sensors = json::array();
    json shapes = json::array();
    std::set<std::string> unsaturated;

  private:
    using VolumeIDs = std::vector<std::pair<std::string, int>>;

    bool isSensor(dd4hep::Volume volume) const { return volume.sensitiveDetector().ptr() == m_detector.ptr(); }

    /// The sensors in a volume. Each volume is counted once, however often it is placed.
    std::size_t count(dd4hep::Volume volume) {
      if (volume.data() == nullptr) {
        return 0;
      }
      if (const auto found = m_counts.find(volume.ptr()); found != m_counts.end()) {
        return found->second;
      }
      std::size_t total = isSensor(volume);
      if (total > 0 && lacksBirksConstant(volume.material())) {
        unsaturated.insert(volume.material().name());
      }
      for (int i = 0; i < volume->GetNdaughters(); ++i) {
        total += count(volume->GetNode(i)->GetVolume());
      }
      return m_counts[volume.ptr()] = total;
    }

    /// Only the paths to sensors are followed: other volumes may have IDs that the readout lacks.
    void visitDaughters(dd4hep::Volume mother, const TGeoHMatrix& motherToWorld, const VolumeIDs& motherIDs) {
      for (int i = 0; i < mother->GetNdaughters(); ++i) {
        const dd4hep::PlacedVolume placed(mother->GetNode(i));
        if (placed.data() == nullptr || count(placed.volume()) == 0) {
          continue;
        }
        const TGeoHMatrix toWorld = motherToWorld * *placed->GetMatrix();
        VolumeIDs ids = motherIDs;
        ids.insert(ids.end(), placed.volIDs().begin(), placed.volIDs().end());
        if (isSensor(placed.volume())) {
          add(placed.volume(), toWorld, m_readout.idSpec().encode(ids));
        }
        visitDaughters(placed.volume(), toWorld, ids);
      }
    }

    /// The local axis along which a sensor has its thickness.
    int normal() const { return 3 - axes[0].direction - axes[1].direction; }

    void add(dd4hep::Volume volume, const TGeoHMatrix& toWorld, std::uint64_t volumeID) {
      if (axes.empty()) {
        volumeIDs.push_back(volumeID);
        return;
      }
      const Bounds bounds(volume);
      const double* origin = toWorld.GetTranslation();
      const auto inWorld = [rotation = toWorld.GetRotationMatrix()](int axis, double length) {
        return json{length * rotation[axis], length * rotation[3 + axis], length * rotation[6 + axis]};
      };
      const bool box = volume->GetShape()->IsA() == TGeoBBox::Class();
      json sensor = {{"id", volumeID},
                     {"origin", {origin[0] / dd4hep::mm, origin[1] / dd4hep::mm, origin[2] / dd4hep::mm}},
                     {"axes", json::array()},
                     {"extents", json::array()},
                     {"box", box}};
      for (const GridAxis& axis : axes) {
        sensor["axes"].push_back(inWorld(axis.direction, 1));
        sensor["extents"].push_back({bounds.low(axis.direction), bounds.high(axis.direction)});
      }
      if (axes.size() == 2 && std::abs(bounds.centre[normal()]) > 1e-6) {
        sensor["middle"] = inWorld(normal(), bounds.centre[normal()]);
      }
      if (!box || volume->GetNdaughters() > 0) {
        sensor["shape"] = shapeNumber(volume);
      }
      ++m_kinds[std::format("{:.5g} mm {}", 2 * bounds.half[normal()], volume.material().name())];
      sensors.push_back(std::move(sensor));
    }

    std::size_t shapeNumber(dd4hep::Volume volume) {
      const auto [entry, isNew] = m_shapeNumbers.try_emplace(volume.ptr());
      if (isNew) {
        json shape = footprints(volume);
        entry->second = std::find(shapes.begin(), shapes.end(), shape) - shapes.begin();
        if (entry->second == shapes.size()) {
          shapes.push_back(std::move(shape));
        }
      }
      return entry->second;
    }

    /// One for a flat grid, and one for each cell along the third axis of a grid in space.
    json footprints(dd4hep::Volume volume) const {
      const Bounds bounds(volume);
      const int w = normal();
      const double pitch = std::min(axes[0].pitch, axes[1].pitch);
      View view{axes[0].direction, axes[1].direction, w, bounds.low(w), bounds.high(w), pitch};
      if (axes.size() == 2) {
        return json::array({footprint(*volume.ptr(), view)});
      }
      json result = json::array();
      const GridAxis& third = axes[2];
      for (long cell = third.firstCell(bounds.low(w)); cell <= third.lastCell(bounds.high(w)); ++cell) {
        view.wLow = std::max(bounds.low(w), third.offset + (cell - 0.5) * third.pitch);
        view.wHigh = std::min(bounds.high(w), third.offset + (cell + 0.5) * third.pitch);
        result.push_back(footprint(*volume.ptr(), view));
      }
      return result;
    }

    dd4hep::Readout m_readout;
    dd4hep::SensitiveDetector m_detector;
    std::unordered_map<const TGeoVolume*, std::size_t> m_counts, m_shapeNumbers;
    std::map<std::string, std::size_t> m_kinds;
  };

  /// An amount of material along the beam.
  struct Depth {
    double length = 0, radiationLengths = 0, interactionLengths = 0;

    void add(const StackLayout::Slab& slab) {
      const double thickness = slab.zHigh - slab.zLow;
      length += thickness;
      radiationLengths += thickness * dd4hep::mm / slab.material.radLength();
      interactionLengths += thickness * dd4hep::mm / slab.material.intLength();
    }
  };

  struct Stack {
    std::string name;
    const StackLayout* layout;
    std::size_t firstSensor;
  };

  /// Gives each sensor the material up to the end of its layer, and returns each layer's absorber, which is its
  /// heaviest material. Stacks all lie on the z axis, so those that share a readout are in a row and add up.
  json addDepths(std::vector<Stack> stacks, json& sensors) {
    std::ranges::sort(stacks, {}, [](const Stack& stack) { return stack.layout->slabs.front().zLow; });
    json absorbers = json::array();
    Depth depth;
    for (auto [name, layout, sensor] : stacks) {
      for (auto slab = layout->slabs.begin(); slab != layout->slabs.end();) {
        std::map<std::string, double> kg;
        const std::size_t first = sensor;
        for (const int layer = slab->layer; slab != layout->slabs.end() && slab->layer == layer; ++slab) {
          const double litres = 4 * layout->halfX * layout->halfY * (slab->zHigh - slab->zLow) / 1e6;
          kg[slab->material.name()] += litres * slab->material.density();
          depth.add(*slab);
          sensor += slab->sensitive;
        }
        for (std::size_t i = first; i < sensor; ++i) {
          sensors[i]["depth"] = {depth.length, depth.radiationLengths, depth.interactionLengths};
        }
        const auto& [material, mass] = *std::ranges::max_element(kg, {}, [](const auto& each) { return each.second; });
        absorbers.push_back({{"material", material}, {"kg", mass}, {"end", depth.length}, {"stack", name}});
      }
    }
    return absorbers;
  }

  /// A few figures of a readout's first detector. Models record this text and compare it, so it must never change.
  std::string outline(const std::vector<GridAxis>& axes, std::size_t sensors, const StackLayout* layout) {
    std::string text = std::format("{} sensors in ", sensors);
    for (const GridAxis& axis : axes) {
      text += std::format("{}{:.5g}", &axis == axes.data() ? "" : " x ", axis.pitch);
    }
    text += " mm cells";
    if (layout != nullptr) {
      const auto& slabs = layout->slabs;
      const int lastLayer = std::find_if(slabs.rbegin(), slabs.rend(), [](auto& s) { return s.sensitive; })->layer;
      Depth depth;
      for (auto slab = slabs.begin(); slab != slabs.end() && slab->layer <= lastLayer; ++slab) {
        depth.add(*slab);
      }
      text += std::format(", {:.5g} mm and {:.3g} X0 deep", depth.length, depth.radiationLengths);
    }
    return text;
  }

  /// `detectors` are the names of those that share the readout.
  json describeReadout(dd4hep::Detector& description, dd4hep::Readout readout,
                       const std::vector<std::string>& detectors) {
    SensorList list(readout);
    json result = {{"encoding", readout.idSpec().fieldDescription()}, {"grid", json::array()}};
    for (const GridAxis& axis : list.axes) {
      result["grid"].push_back({{"field", axis.field}, {"pitch", axis.pitch}, {"offset", axis.offset}});
    }
    std::vector<Stack> stacks;
    std::string firstOutline;
    for (const std::string& name : detectors) {
      const StackLayout* layout = stackLayout(description.detector(name));
      if (layout != nullptr) {
        stacks.push_back({name, layout, list.sensors.size()});
      }
      const std::size_t sensors = list.addDetector(description.worldVolume(), description.sensitiveDetector(name));
      if (firstOutline.empty()) {
        firstOutline = outline(list.axes, sensors, layout);
      }
    }
    result["unsaturated"] = list.unsaturated;
    if (list.listed && list.axes.empty()) {
      result["volume_ids"] = list.volumeIDs;
    }
    if (!list.listed || list.axes.empty()) {
      result["sensors"] = json::array();
      return result;
    }
    if (stacks.size() == detectors.size()) {
      result["absorbers"] = addDepths(stacks, list.sensors);
    }
    result["sensors"] = list.sensors;
    result["shapes"] = list.shapes;
    result["outline"] = firstOutline;
    result["sensitive"] = list.kinds();
    return result;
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
  json collections = json::object();
  for (const auto& [name, detectors] : detectorsByReadout) {
    const dd4hep::Readout readout = description.readout(name);
    const json calorimeter = describeReadout(description, readout, detectors);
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
