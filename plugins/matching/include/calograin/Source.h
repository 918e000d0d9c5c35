#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace calograin {

/// In GeV and mm, as in EDM4hep.
struct Hit {
  std::uint64_t cellID;
  float energy;
  float x, y, z;
};

/// A collection of hits that will be given to a model.
struct Source {
  std::string name;
  /// As DD4hep writes it, like "system:8,layer:12,x:32:-16,y:-16".
  std::string encoding;
  /// The metadata parameters calograin__provenance and calograin__geometry, for hits that calograin has simulated or
  /// merged. They say whether the hits are fine or merged, and are checked against the model.
  std::string provenance = {};
  std::string geometry = {};
  /// The hits have the model's cells and are digitised, as those of a detector built to its design are.
  bool merged = false;
};

/// A simulated particle with generatorStatus 1. The momentum may have any unit.
struct Primary {
  int pdg;
  std::array<double, 3> vertex;
  std::array<double, 3> momentum;
};

/// The checks that may fail without stopping anything. A refusal gives the name of its check.
using Allowed = std::vector<std::string>;

} // namespace calograin
