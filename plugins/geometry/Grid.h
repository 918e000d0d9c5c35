#pragma once

#include <DD4hep/DD4hepUnits.h>
#include <DD4hep/Segmentations.h>
#include <DDSegmentation/BitFieldCoder.h>

#include <cctype>
#include <cmath>
#include <string>
#include <vector>

namespace calograin {

/// One direction of a Cartesian segmentation. Cell i is centred on offset + i * pitch, in mm.
struct GridAxis {
  std::string field;
  /// 0, 1 or 2 for the volume's local x, y or z.
  int direction;
  double pitch;
  double offset;

  /// A position in units of cells, whose floor is the cell's index.
  double coordinate(double position) const { return (position - offset) / pitch + 0.5; }
  /// The first and last cells that overlap an interval by more than rounding errors.
  long firstCell(double low) const { return std::lround(std::floor(coordinate(low) + 1e-6)); }
  long lastCell(double high) const { return std::lround(std::floor(coordinate(high) - 1e-6)); }
};

/// The axes of a plain Cartesian segmentation, and none for any other kind.
inline std::vector<GridAxis> gridAxes(dd4hep::Segmentation segmentation) {
  const std::string prefix = "CartesianGrid";
  const std::string type = segmentation.isValid() ? segmentation.type() : "";
  if (!type.starts_with(prefix) || type.find_first_not_of("XYZ", prefix.size()) != std::string::npos) {
    return {};
  }
  std::vector<GridAxis> axes;
  for (const char letter : type.substr(prefix.size())) {
    const auto parameter = [&](const std::string& name) {
      return segmentation.parameter(name + static_cast<char>(std::tolower(letter)));
    };
    const auto length = [&](const std::string& name) {
      return static_cast<dd4hep::DDSegmentation::TypedSegmentationParameter<double>*>(parameter(name))->typedValue() /
             dd4hep::mm;
    };
    axes.push_back({parameter("identifier_")->value(), letter - 'X', length("grid_size_"), length("offset_")});
  }
  return axes;
}

} // namespace calograin
