#include "geometry/Sensors.h"

#include "geometry/Birks.h"

#include <format>
#include <unordered_map>

namespace calograin::geometry {
namespace {

  class Search {
  public:
    Search(dd4hep::SensitiveDetector detector, Sensors& found) : m_detector(detector), m_found(found) {}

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
        m_found.unsaturated.insert(volume.material().name());
      }
      for (int i = 0; i < volume->GetNdaughters(); ++i) {
        total += count(volume->GetNode(i)->GetVolume());
      }
      return m_counts[volume.ptr()] = total;
    }

    using VolumeIDs = std::vector<std::pair<std::string, int>>;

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
          m_found.list.push_back({placed.volume(), toWorld, m_detector.readout().idSpec().encode(ids)});
        }
        visitDaughters(placed.volume(), toWorld, ids);
      }
    }

  private:
    bool isSensor(dd4hep::Volume volume) const { return volume.sensitiveDetector().ptr() == m_detector.ptr(); }

    dd4hep::SensitiveDetector m_detector;
    Sensors& m_found;
    std::unordered_map<const TGeoVolume*, std::size_t> m_counts;
  };

} // namespace

Sensors::Sensors(dd4hep::Volume world, dd4hep::SensitiveDetector detector) {
  Search search(detector, *this);
  count = search.count(world);
  if (!tooMany()) {
    search.visitDaughters(world, {}, {});
  }
}

void SensorKinds::add(double thicknessMm, dd4hep::Volume volume) {
  ++m_counts[std::format("{:.5g} mm {}", thicknessMm, volume.material().name())];
}

std::string SensorKinds::text() const {
  std::string text;
  for (const auto& [kind, number] : m_counts) {
    text += std::format("{}{} of {}", text.empty() ? "" : ", ", number, kind);
  }
  return text;
}

std::size_t ShapeList::numberOf(nlohmann::json shape) {
  const auto [entry, isNew] = m_numbers.try_emplace(shape, all.size());
  if (isNew) {
    all.push_back(std::move(shape));
  }
  return entry->second;
}

nlohmann::json toJson(const std::vector<GridAxis>& axes) {
  nlohmann::json result = nlohmann::json::array();
  for (const GridAxis& axis : axes) {
    result.push_back({{"field", axis.field}, {"pitch", axis.pitch}, {"offset", axis.offset}});
  }
  return result;
}

} // namespace calograin::geometry
