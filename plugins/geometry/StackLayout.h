#pragma once

#include <DD4hep/DetElement.h>
#include <DD4hep/Detector.h>

#include <cstdint>
#include <vector>

namespace calograin {

/// What the stack driver built, in mm. The driver attaches it to its DetElement.
struct StackLayout {
  struct Slab {
    double zLow;
    double zHigh;
    int layer;
    bool sensitive;
    std::uint64_t volumeID;
    dd4hep::Material material;
  };

  StackLayout() = default;
  /// DD4hep requires this of an extension.
  StackLayout(const StackLayout& other, dd4hep::DetElement) : StackLayout(other) {}

  /// Slabs touch each other, in beam order, and are centred on the z axis.
  std::vector<Slab> slabs;
  double halfX = 0;
  double halfY = 0;
  /// All layers are alike.
  bool periodic = true;
};

/// The layout of a detector, or null where another driver built it.
inline const StackLayout* stackLayout(dd4hep::DetElement detector) { return detector.extension<StackLayout>(false); }

} // namespace calograin
