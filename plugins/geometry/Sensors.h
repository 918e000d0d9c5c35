#pragma once

#include "geometry/Grid.h"

#include <DD4hep/Detector.h>

#include <nlohmann/json.hpp>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace calograin::geometry {

/// A placed sensitive volume.
struct Sensor {
  dd4hep::Volume volume;
  TGeoHMatrix toWorld;
  std::uint64_t id;
};

/// Those of one detector.
struct Sensors {
  Sensors(dd4hep::Volume world, dd4hep::SensitiveDetector detector);

  /// Beyond this a detector is built of real cells, whose hits already carry their centres.
  bool tooMany() const { return count > 20'000; }

  std::size_t count;
  /// It is empty where there are too many.
  std::vector<Sensor> list;
  /// Scintillators that have no Birks constant.
  std::set<std::string> unsaturated;
};

/// How many sensors there are of each thickness and material. Models record the text, so it must never change.
class SensorKinds {
public:
  void add(double thicknessMm, dd4hep::Volume volume);
  std::string text() const;

private:
  std::map<std::string, std::size_t> m_counts;
};

/// Sensors' shapes, each listed once.
struct ShapeList {
  std::size_t numberOf(nlohmann::json shape);

  nlohmann::json all = nlohmann::json::array();

private:
  std::map<nlohmann::json, std::size_t> m_numbers;
};

nlohmann::json toJson(const std::vector<GridAxis>& axes);

} // namespace calograin::geometry
