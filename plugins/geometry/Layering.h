#pragma once

#include "geometry/Contents.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace calograin::geometry {

/// An amount of material along a line.
struct Depth {
  /// In mm.
  double length = 0;
  double radiationLengths = 0, interactionLengths = 0;

  Depth operator+(const Depth& other) const {
    return {length + other.length, radiationLengths + other.radiationLengths,
            interactionLengths + other.interactionLengths};
  }
};

/// The depths and the absorbers of a detector's layers, measured in the geometry as it was built.
///
/// Lines are sent through the detector at right angles to its layers, from the lowest number to the highest. Their mean
/// gives each layer one depth, whatever its module. Masses are those of the layers' volumes.
class Layering {
public:
  struct Layer {
    /// From the detector's front.
    Depth end;
    /// The heaviest material, and how much of it all modules have.
    std::string absorber;
    double kg = 0;
    /// The absorber is the sensors' material, as in a crystal, or in a layer that has no plate.
    bool sensitive = false;
  };

  /// `normal` is the local axis across the sensors, if that is known. It is needed only where there is a single layer.
  Layering(Contents contents, std::optional<int> normal);

  /// By number. There are none unless some straight line crosses all of them in order.
  const std::map<int, Layer>& layers() const { return m_layers; }
  Depth total() const { return m_layers.rbegin()->second.end; }
  /// Whether a particle can go through all of this detector's layers, and then through all of the other's.
  bool precedes(const Layering& other) const;

private:
  /// Stretches from the detector's front to the end of its last layer.
  using Passage = std::vector<Contents::Stretch>;

  Passage passage(const std::vector<Contents::Stretch>& stretches) const;
  std::vector<Passage> findPassages(std::optional<int> normal);
  void measure(const std::vector<Passage>& passages);

  Contents m_contents;
  std::vector<Ray> m_rays;
  std::map<int, Layer> m_layers;
};

} // namespace calograin::geometry
