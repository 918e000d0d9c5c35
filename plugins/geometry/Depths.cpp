#include "geometry/Depths.h"

#include "geometry/Grid.h"

#include <algorithm>
#include <format>
#include <set>

using nlohmann::json;

namespace calograin::geometry {
namespace {

  /// The field that numbers the layers. calograin.edm.encoding knows the same names.
  const dd4hep::BitFieldElement* layerField(dd4hep::Readout readout) {
    for (const char* usual : {"layer", "calolayer", "K", "K-1"}) {
      for (const auto& [name, field] : readout.idSpec().fields()) {
        if (name == usual) {
          return field;
        }
      }
    }
    return nullptr;
  }

  /// The frame of the volume that holds a placement. `searched` are volumes that do not.
  std::optional<TGeoHMatrix> frameOfMother(const TGeoNode* wanted, const TGeoVolume& volume,
                                           std::set<const TGeoVolume*>& searched) {
    if (!searched.insert(&volume).second) {
      return std::nullopt;
    }
    if (volume.GetNdaughters() > 0 && volume.GetIndex(wanted) >= 0) {
      return TGeoHMatrix();
    }
    for (int i = 0; i < volume.GetNdaughters(); ++i) {
      const TGeoNode& node = *volume.GetNode(i);
      if (const auto inner = frameOfMother(wanted, *node.GetVolume(), searched)) {
        return TGeoHMatrix(*node.GetMatrix()) * *inner;
      }
    }
    return std::nullopt;
  }

  /// Without the digits that are only rounding errors.
  double tidy(double value) { return std::stod(std::format("{:.11g}", value)); }

  json toJson(const Depth& depth) {
    return {tidy(depth.length), tidy(depth.radiationLengths), tidy(depth.interactionLengths)};
  }

} // namespace

void Depths::add(dd4hep::Detector& description, const std::string& detector,
                 const std::vector<std::uint64_t>& sensors) {
  const dd4hep::Readout readout = description.sensitiveDetector(detector).readout();
  const dd4hep::BitFieldElement* field = layerField(readout);
  const TGeoNode* top = description.detector(detector).placement().ptr();
  std::set<const TGeoVolume*> searched;
  const std::optional<TGeoHMatrix> frame = frameOfMother(top, *description.worldVolume().ptr(), searched);
  if (field == nullptr || !frame) {
    return;
  }
  const std::vector<GridAxis> axes = gridAxes(readout.segmentation());
  const auto normal = axes.empty() ? std::nullopt : std::optional(normalOf(axes));
  Measured measured{Layering(Contents(*top, *frame, field->name()), normal), readout.name(), {}};
  for (const std::uint64_t id : sensors) {
    measured.sensorLayers.push_back(field->value(id));
  }
  const auto& layers = measured.layering.layers();
  if (!layers.empty() && std::ranges::all_of(measured.sensorLayers, [&](int each) { return layers.contains(each); })) {
    m_detectors.emplace(detector, std::move(measured));
  }
}

bool Depths::isInFront(const std::string& first, const std::string& second) const {
  const auto [entry, isNew] = m_inFront.try_emplace({first, second});
  if (isNew && first != second) {
    const Layering &one = m_detectors.at(first).layering, &other = m_detectors.at(second).layering;
    // Two single layers that stand back to back each seem to follow the other.
    entry->second = one.precedes(other) && !other.precedes(one);
  }
  return entry->second;
}

Depth Depths::start(const std::string& detector) const {
  // The entry is made first, so that even a ring of detectors ends the recursion.
  const auto [entry, isNew] = m_starts.try_emplace(detector);
  for (const auto& [name, other] : m_detectors) {
    if (isNew && other.readout == m_detectors.at(detector).readout && isInFront(name, detector)) {
      const Depth end = start(name) + other.layering.total();
      entry->second = end.length > entry->second.length ? end : entry->second;
    }
  }
  return entry->second;
}

json Depths::describe(std::vector<std::string> detectors) const {
  if (!std::ranges::all_of(detectors, [&](const std::string& name) { return m_detectors.contains(name); })) {
    return nullptr;
  }
  json result = {{"depths", json::array()}, {"absorbers", json::array()}, {"in_front", json::object()}};
  for (const std::string& name : detectors) {
    const Measured& measured = m_detectors.at(name);
    const Depth front = start(name);
    for (const int layer : measured.sensorLayers) {
      result["depths"].push_back(toJson(front + measured.layering.layers().at(layer).end));
    }
    for (const auto& [otherName, other] : m_detectors) {
      if (other.readout != measured.readout && isInFront(otherName, name)) {
        result["in_front"][otherName] = toJson(start(otherName) + other.layering.total());
      }
    }
  }
  std::ranges::stable_sort(detectors, {}, [&](const std::string& name) { return start(name).length; });
  for (const std::string& name : detectors) {
    const double front = start(name).length;
    for (const auto& [number, layer] : m_detectors.at(name).layering.layers()) {
      result["absorbers"].push_back({{"material", layer.absorber},
                                     {"kg", tidy(layer.kg)},
                                     {"end", tidy(front + layer.end.length)},
                                     {"stack", name},
                                     {"sensitive", layer.sensitive}});
    }
  }
  return result;
}

} // namespace calograin::geometry
