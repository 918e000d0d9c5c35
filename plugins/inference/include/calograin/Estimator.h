#pragma once

#include <cstdint>
#include <memory>
#include <span>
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

struct Estimate {
  float energy;
  float uncertainty;
  /// The energy is outside the range that the model was trained on.
  bool outOfRange;
};

/// The bit of a cluster's type that marks Estimate::outOfRange.
inline constexpr int outOfRangeBit = 1 << 30;

/// Runs a calograin model. Merging, features and calibration are all inside the model, so this only decodes cell IDs.
/// Any number of threads may call one estimator at once.
class Estimator {
public:
  /// Throws std::runtime_error if the model cannot be read, or if the sources are not the collections that it takes.
  Estimator(const std::string& modelPath, const std::vector<Source>& sources, int threads = 1);
  ~Estimator();
  Estimator(Estimator&&) noexcept;
  Estimator& operator=(Estimator&&) noexcept;

  /// One shower: a list of hits for each source. Throws for a hit that the model's calorimeter cannot have.
  Estimate operator()(std::span<const std::vector<Hit>> collections) const;

  /// The model's description of itself, as JSON.
  const std::string& card() const;

private:
  struct Implementation;
  std::unique_ptr<Implementation> m_implementation;
};

} // namespace calograin
