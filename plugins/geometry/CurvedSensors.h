#pragma once

#include "geometry/CurvedGrid.h"
#include "geometry/Sensors.h"

#include <nlohmann/json.hpp>

#include <vector>

namespace calograin::geometry {

/// Sensors as they look in the coordinates of a curved grid: the key "curved" of docs/geometry.md.
///
/// It is null unless each is a flat plate, or a tube about the grid's axis. `kinds` counts them.
nlohmann::json describeCurved(const CurvedGrid& grid, const std::vector<Sensor>& sensors, SensorKinds& kinds);

} // namespace calograin::geometry
