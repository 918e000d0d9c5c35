#include "geometry/CurvedGrid.h"

#include <algorithm>
#include <map>
#include <numbers>

namespace calograin::geometry {
namespace {

  constexpr double pi = std::numbers::pi;

  /// The coordinates of each segmentation. Those of k4geo have the same parameters as DD4hep's.
  const std::map<std::string, std::vector<std::string>> coordinates = {
      {"PolarGridRPhi", {"r", "phi"}},           {"CylindricalGridPhiZ", {"z", "phi"}},
      {"ProjectiveCylinder", {"theta", "phi"}},  {"GridPhiEta", {"eta", "phi"}},
      {"GridRPhiEta", {"eta", "phi", "r"}},      {"FCCSWGridPhiTheta_k4geo", {"theta", "phi"}},
      {"FCCSWGridPhiEta_k4geo", {"eta", "phi"}}, {"GridRPhiEta_k4geo", {"eta", "phi", "r"}},
  };

  GridAxis axisOf(dd4hep::Segmentation segmentation, const std::string& name) {
    const auto isCount = [&](const auto* parameter) { return parameter->name() == name + "_bins"; };
    const double range = name == "phi" ? 2 * pi : pi;
    const double pitch = std::ranges::any_of(segmentation.parameters(), isCount)
                             ? range / parameterOf<int>(segmentation, name + "_bins")
                             : parameterOf<double>(segmentation, "grid_size_" + name);
    const double offset = parameterOf<double>(segmentation, "offset_" + name);
    const double scale = name == "r" || name == "z" ? 1 / dd4hep::mm : perUnit;
    return {segmentation.parameter("identifier_" + name)->value(), -1, pitch * scale, offset * scale};
  }

} // namespace

std::optional<CurvedGrid> curvedGrid(dd4hep::Readout readout) {
  const dd4hep::Segmentation segmentation = readout.segmentation();
  const auto found = segmentation.isValid() ? coordinates.find(segmentation.type()) : coordinates.end();
  if (found == coordinates.end()) {
    return std::nullopt;
  }
  CurvedGrid grid{found->second.front(), {}, -pi * perUnit};
  for (const std::string& name : found->second) {
    const GridAxis& axis = grid.axes.emplace_back(axisOf(segmentation, name));
    const auto isItsField = [&](const auto& field) { return field.first == axis.field; };
    if (!(axis.pitch > 0 && std::isfinite(axis.pitch)) ||
        std::ranges::count_if(readout.idSpec().fields(), isItsField) != 1) {
      return std::nullopt;
    }
  }
  // With an unsigned field, this one adds a turn to the angles below its offset.
  if (const GridAxis& phi = grid.axes[1]; grid.coordinate == "z" && !readout.idSpec().field(phi.field)->isSigned()) {
    grid.seam = std::clamp(phi.offset, -pi * perUnit, pi * perUnit);
  }
  return grid;
}

} // namespace calograin::geometry
