#pragma once

#include <DD4hep/DD4hepUnits.h>
#include <DD4hep/Segmentations.h>
#include <DDSegmentation/BitFieldCoder.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <string>
#include <vector>

namespace calograin {

/// One direction of a segmentation. Cell i is centred on offset + i * pitch, in mm.
struct GridAxis {
  std::string field;
  /// 0, 1 or 2 for the volume's local x, y or z, and -1 for an axis of a curved grid.
  int direction;
  double pitch;
  double offset;

  /// A position in units of cells, whose floor is the cell's index.
  double coordinate(double position) const { return (position - offset) / pitch + 0.5; }
  /// The first and last cells that overlap an interval by more than rounding errors.
  long firstCell(double low) const { return std::lround(std::floor(coordinate(low) + 1e-6)); }
  long lastCell(double high) const { return std::lround(std::floor(coordinate(high) - 1e-6)); }

  /// An interval, cut at the cells' edges.
  std::vector<std::pair<double, double>> divide(double low, double high) const {
    std::vector<std::pair<double, double>> parts;
    for (long cell = firstCell(low); cell <= lastCell(high); ++cell) {
      parts.emplace_back(std::max(low, offset + (cell - 0.5) * pitch), std::min(high, offset + (cell + 0.5) * pitch));
    }
    return parts;
  }
};

/// The local axis along which a sensor with a Cartesian grid has its thickness.
inline int normalOf(const std::vector<GridAxis>& axes) { return 3 - axes[0].direction - axes[1].direction; }

template <typename T>
T parameterOf(dd4hep::Segmentation segmentation, const std::string& name) {
  return static_cast<dd4hep::DDSegmentation::TypedSegmentationParameter<T>*>(segmentation.parameter(name))
      ->typedValue();
}

/// The axes of a plain Cartesian segmentation, and none for any other kind.
inline std::vector<GridAxis> gridAxes(dd4hep::Segmentation segmentation) {
  const std::string prefix = "CartesianGrid";
  const std::string type = segmentation.isValid() ? segmentation.type() : "";
  if (!type.starts_with(prefix) || type.find_first_not_of("XYZ", prefix.size()) != std::string::npos) {
    return {};
  }
  std::vector<GridAxis> axes;
  for (const char letter : type.substr(prefix.size())) {
    const char lower = static_cast<char>(std::tolower(letter));
    const auto length = [&](const std::string& name) {
      return parameterOf<double>(segmentation, name + lower) / dd4hep::mm;
    };
    const std::string field = segmentation.parameter(std::string("identifier_") + lower)->value();
    axes.push_back({field, letter - 'X', length("grid_size_"), length("offset_")});
  }
  return axes;
}

} // namespace calograin
