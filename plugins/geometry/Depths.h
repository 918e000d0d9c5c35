#pragma once

#include "geometry/Layering.h"

#include <DD4hep/Detector.h>

#include <nlohmann/json.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace calograin::geometry {

/// The depths and absorbers of a geometry's calorimeters, in the form that the description has.
class Depths {
public:
  /// Measures a detector whose sensors have these IDs. It stays unknown unless each is in a layer that was measured.
  void add(dd4hep::Detector& description, const std::string& detector, const std::vector<std::uint64_t>& sensors);

  /// For the detectors of one readout, once all have been added. It is null if one of them is unknown.
  ///
  /// "depths" has the mm, X0 and λ to the end of each sensor's layer, and "absorbers" and "in_front" are as in
  /// docs/geometry.md. Detectors that share the readout and lie in a row add up.
  nlohmann::json describe(std::vector<std::string> detectors) const;

private:
  struct Measured {
    Layering layering;
    std::string readout;
    std::vector<int> sensorLayers;
  };

  bool isInFront(const std::string& first, const std::string& second) const;
  /// The depth of the detectors of the same readout that lie in front.
  Depth start(const std::string& detector) const;

  std::map<std::string, Measured> m_detectors;
  mutable std::map<std::pair<std::string, std::string>, bool> m_inFront;
  mutable std::map<std::string, Depth> m_starts;
};

} // namespace calograin::geometry
