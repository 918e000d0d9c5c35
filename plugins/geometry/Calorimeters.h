#pragma once

#include <DD4hep/Detector.h>

#include <nlohmann/json.hpp>

namespace calograin {

/// For each calorimeter collection, its encoding, its grid and its sensors. docs/geometry.md lists the keys.
nlohmann::json describeCalorimeters(dd4hep::Detector& description);

} // namespace calograin
