#pragma once

#include <DD4hep/Detector.h>

#include <nlohmann/json.hpp>

#include <string>

namespace calograin {

/// What merging needs to know about each calorimeter: its encoding, its grid, and where its sensors are. It is stored
/// in every sample, and read by calograin.edm.geometry.
nlohmann::json describe(dd4hep::Detector& description);

/// A hash of the geometry as built: volumes, materials, readouts, constants and field. Comments and the layout of the
/// XML files do not enter.
std::string fingerprint(dd4hep::Detector& description);

/// Whether the world holds one stack of our driver, and nothing else: no other volume and no field.
bool isLoneStack(dd4hep::Detector& description);

/// A 64-bit hash, in hexadecimal.
std::string hexHash(const std::string& text);

} // namespace calograin
