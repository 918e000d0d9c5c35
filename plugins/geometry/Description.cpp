#include "geometry/Description.h"

#include "geometry/Birks.h"
#include "geometry/Grid.h"
#include "geometry/StackLayout.h"

#include <DD4hep/Primitives.h>
#include <DD4hep/ShapeTags.h>
#include <DD4hep/Shapes.h>

#include <TGeoBBox.h>
#include <TGeoManager.h>

#include <algorithm>
#include <format>
#include <set>
#include <sstream>

using nlohmann::json;

namespace calograin {
namespace {

  /// Beyond this a detector is built of real cells, whose hits already carry their centres.
  constexpr std::size_t maxSensors = 20'000;

  /// Finds the sensitive volumes below a placement.
  class SensorList {
  public:
    SensorList(dd4hep::Readout readout, std::vector<GridAxis> axes) : m_readout(readout), m_axes(std::move(axes)) {}

    void visit(dd4hep::PlacedVolume placed, TGeoHMatrix toWorld, std::uint64_t volumeID) {
      if (sensors.size() > maxSensors) {
        return;
      }
      toWorld.Multiply(placed->GetMatrix());
      for (const auto& [name, value] : placed.volIDs()) {
        const auto* field = m_readout.idSpec().field(name);
        volumeID |= (static_cast<std::uint64_t>(value) << field->offset()) & field->mask();
      }
      if (placed.volume().isSensitive()) {
        add(placed.volume(), toWorld, volumeID);
      }
      for (int i = 0; i < placed->GetNdaughters(); ++i) {
        visit(dd4hep::PlacedVolume(placed->GetDaughter(i)), toWorld, volumeID);
      }
    }

    json sensors = json::array();
    std::set<std::string> unsaturated;

  private:
    void add(dd4hep::Volume volume, const TGeoHMatrix& toWorld, std::uint64_t volumeID) {
      if (lacksBirksConstant(volume.material())) {
        unsaturated.insert(volume.material().name());
      }
      const auto* box = static_cast<const TGeoBBox*>(volume->GetShape());
      const double half[3] = {box->GetDX() / dd4hep::mm, box->GetDY() / dd4hep::mm, box->GetDZ() / dd4hep::mm};
      const double* origin = toWorld.GetTranslation();
      const double* rotation = toWorld.GetRotationMatrix();
      json sensor = {{"id", volumeID},
                     {"origin", {origin[0] / dd4hep::mm, origin[1] / dd4hep::mm, origin[2] / dd4hep::mm}},
                     {"axes", json::array()},
                     {"extents", json::array()},
                     {"box", box->IsA() == TGeoBBox::Class()}};
      for (const GridAxis& axis : m_axes) {
        const int d = axis.direction;
        const double centre = box->GetOrigin()[d] / dd4hep::mm;
        sensor["axes"].push_back({rotation[d], rotation[3 + d], rotation[6 + d]});
        sensor["extents"].push_back({centre - half[d], centre + half[d]});
      }
      sensors.push_back(std::move(sensor));
    }

    dd4hep::Readout m_readout;
    std::vector<GridAxis> m_axes;
  };

  /// Adds to each sensor the material from the stack's front to the end of its layer.
  void addDepths(const StackLayout& layout, json& sensors) {
    std::vector<json> depths(layout.slabs.back().layer + 1);
    double length = 0, radiationLengths = 0, interactionLengths = 0;
    for (const auto& slab : layout.slabs) {
      const double thickness = slab.zHigh - slab.zLow;
      length += thickness;
      radiationLengths += thickness * dd4hep::mm / slab.material.radLength();
      interactionLengths += thickness * dd4hep::mm / slab.material.intLength();
      depths[slab.layer] = {length, radiationLengths, interactionLengths};
    }
    for (std::size_t sensor = 0; const auto& slab : layout.slabs) {
      if (slab.sensitive) {
        sensors[sensor++]["depth"] = depths[slab.layer];
      }
    }
  }

  /// Each layer's absorber, which is its heaviest slice, with the depth of the layer's end.
  json absorbers(const StackLayout& layout) {
    json layers = json::array();
    for (const auto& slab : layout.slabs) {
      const double litres = 4 * layout.halfX * layout.halfY * (slab.zHigh - slab.zLow) / 1e6;
      const double kg = litres * slab.material.density();
      json& layer = layers[slab.layer];
      if (layer.is_null() || kg > layer["kg"].get<double>()) {
        layer = {{"material", slab.material.name()}, {"kg", kg}};
      }
      layer["end"] = slab.zHigh - layout.slabs.front().zLow;
    }
    return layers;
  }

  /// A few figures that tell one calorimeter from another. A model refuses hits whose outline is not its own.
  std::string outline(const std::vector<GridAxis>& axes, const json& sensors) {
    std::string text = std::format("{} sensors in ", sensors.size());
    for (const GridAxis& axis : axes) {
      text += std::format("{}{:.5g}", &axis == axes.data() ? "" : " x ", axis.pitch);
    }
    text += " mm cells";
    if (!sensors.empty() && sensors.back().contains("depth")) {
      const json& depth = sensors.back()["depth"];
      text += std::format(", {:.5g} mm and {:.3g} X0 deep", depth[0].get<double>(), depth[1].get<double>());
    }
    return text;
  }

  json describeCalorimeter(dd4hep::DetElement detector, dd4hep::Readout readout) {
    const std::vector<GridAxis> axes = gridAxes(readout.segmentation());
    json result = {{"encoding", readout.idSpec().fieldDescription()}, {"grid", json::array()}};
    for (const GridAxis& axis : axes) {
      result["grid"].push_back({{"field", axis.field}, {"pitch", axis.pitch}, {"offset", axis.offset}});
    }
    SensorList list(readout, axes);
    list.visit(detector.placement(), detector.parent().nominal().worldTransformation(), 0);
    const StackLayout* layout = stackLayout(detector);
    const bool located = !axes.empty() && list.sensors.size() <= maxSensors;
    if (layout != nullptr && located) {
      addDepths(*layout, list.sensors);
      result["absorbers"] = absorbers(*layout);
    }
    result["sensors"] = located ? list.sensors : json::array();
    if (located) {
      result["outline"] = outline(axes, list.sensors);
    }
    result["unsaturated"] = list.unsaturated;
    return result;
  }

  void streamVolume(std::ostream& out, const TGeoVolume& volume, std::set<const TGeoVolume*>& seen) {
    out << volume.GetName();
    if (!seen.insert(&volume).second) {
      return;
    }
    if (!volume.IsAssembly()) {
      const TGeoMaterial& material = *volume.GetMaterial();
      out << dd4hep::toStringSolid(volume.GetShape(), 9) << material.GetName() << material.GetDensity()
          << dd4hep::Volume(&volume).isSensitive();
      for (int i = 0; i < material.GetNelements(); ++i) {
        double a = 0, z = 0, fraction = 0;
        const_cast<TGeoMaterial&>(material).GetElementProp(a, z, fraction, i);
        out << ' ' << a << ' ' << z << ' ' << fraction;
      }
      for (int i = 0; i < material.GetNconstProperties(); ++i) {
        out << ' ' << material.GetConstProperty(i);
      }
    }
    for (int i = 0; i < volume.GetNdaughters(); ++i) {
      const TGeoNode& node = *volume.GetNode(i);
      for (int k = 0; k < 9; ++k) {
        out << ' ' << node.GetMatrix()->GetRotationMatrix()[k] << ' ' << node.GetMatrix()->GetTranslation()[k / 3];
      }
      streamVolume(out, *node.GetVolume(), seen);
    }
  }

} // namespace

dd4hep::DetElement findStack(dd4hep::Detector& description) {
  const dd4hep::DetElement world = description.world();
  for (const auto& [name, detector] : world.children()) {
    if (stackLayout(detector) != nullptr) {
      return detector;
    }
  }
  return {};
}

std::string stackObstacle(dd4hep::Detector& description) {
  const dd4hep::DetElement stack = findStack(description);
  const dd4hep::Volume world = description.worldVolume();
  if (!stack.isValid()) {
    return "the geometry is not made by the calograin_LayeredStack driver";
  }
  if (world->GetNdaughters() != 1 || world->GetShape()->IsA() != TGeoBBox::Class()) {
    return "the stack is not alone in a box-shaped world";
  }
  if (!description.fields().empty()) {
    return "the geometry has a field";
  }
  if (!description.limitsets().empty() || !description.regions().empty()) {
    return "the geometry has regions or step limits";
  }
  if (description.sensitiveDetector(stack.name()).readout().numCollections() > 0) {
    return "the readout is split into collections";
  }
  return {};
}

std::string hexHash(const std::string& text) { return std::format("{:016x}", dd4hep::detail::hash64(text)); }

std::string fingerprint(dd4hep::Detector& description) {
  std::ostringstream out;
  out.precision(12);
  std::set<const TGeoVolume*> seen;
  streamVolume(out, *description.worldVolume().ptr(), seen);
  for (const auto& [name, constant] : description.constants()) {
    out << name << constant->GetTitle();
  }
  for (const auto& [name, handle] : description.readouts()) {
    const dd4hep::Readout readout = handle;
    out << name << (readout.idSpec().isValid() ? readout.idSpec().fieldDescription() : "");
    if (readout.segmentation().isValid()) {
      for (const auto* parameter : readout.segmentation().parameters()) {
        out << parameter->name() << parameter->value();
      }
    }
  }
  for (double reach = dd4hep::mm; !description.fields().empty() && reach < 10 * dd4hep::m; reach *= 2) {
    out << description.field().magneticField(dd4hep::Position(reach, reach / 2, reach / 3));
  }
  return hexHash(out.str());
}

json describe(dd4hep::Detector& description) {
  json collections = json::object();
  for (const auto& [name, handle] : description.sensitiveDetectors()) {
    const dd4hep::SensitiveDetector sensitive = handle;
    const dd4hep::DetElement detector = description.detector(name);
    if (sensitive.type().find("alorimeter") == std::string::npos || !detector.placement().isValid()) {
      continue;
    }
    const json calorimeter = describeCalorimeter(detector, sensitive.readout());
    std::vector<std::string> names = sensitive.readout().collectionNames();
    if (names.empty()) {
      names.emplace_back(sensitive.readout().name());
    }
    for (const std::string& collection : names) {
      if (collections.contains(collection)) {
        json& sensors = collections[collection]["sensors"];
        sensors.insert(sensors.end(), calorimeter["sensors"].begin(), calorimeter["sensors"].end());
      } else {
        collections[collection] = calorimeter;
      }
    }
  }
  return {{"version", 1},
          {"fingerprint", fingerprint(description)},
          {"stack_obstacle", stackObstacle(description)},
          {"collections", collections}};
}

} // namespace calograin
