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

/// The first detector built by our stack driver, or an invalid handle.
dd4hep::DetElement findStack(dd4hep::Detector& description);

/// Why this geometry is more than a row of slabs in a box, or nothing.
std::string stackObstacle(dd4hep::Detector& description);

/// A 64-bit hash, in hexadecimal.
std::string hexHash(const std::string& text);

} // namespace calograin
