#pragma once

#include <calograin/Source.h>

#include <memory>
#include <span>

namespace calograin {

struct Estimate {
  float energy;
  float uncertainty;
  /// The energy is outside the range that the model was trained on.
  bool outOfRange;
};

struct Shower {
  Estimate estimate;
  /// The energy-weighted centre of the hits that the design reads, in mm. It is zero if there are none.
  std::array<float, 3> centre;
};

/// The bit of a cluster's type that marks Estimate::outOfRange, and any cluster that has notCoveredBit.
inline constexpr int outOfRangeBit = 1 << 30;
/// The bit of a cluster's type that says that no model covered it, and that it has kept its energy.
inline constexpr int notCoveredBit = 1 << 29;

/// Runs a calograin model. Merging, features and calibration are all inside the model, so this only decodes cell IDs.
/// Any number of threads may call one estimator at once.
class Estimator {
public:
  /// `model` is a path, or a shipped model's name. It finds its collections among the sources by their names, or
  /// else takes them in turn. Throws std::runtime_error if it cannot be read, or if they are not the hits that it
  /// takes.
  Estimator(const std::string& model, const std::vector<Source>& sources, int threads = 1, const Allowed& allowed = {});
  ~Estimator();
  Estimator(Estimator&&) noexcept;
  Estimator& operator=(Estimator&&) noexcept;

  /// One shower: a list of hits for each source. Throws for hits that the model's calorimeter cannot have.
  Estimate operator()(std::span<const std::vector<Hit>> collections) const;

  /// The same, with the shower's position.
  Shower measure(std::span<const std::vector<Hit>> collections) const;

  /// Throws unless a simulated event has one primary, of the model's particle and beam, or none.
  void check(std::span<const Primary> primaries) const;

  /// The model's description of itself, as JSON.
  const std::string& card() const;

private:
  struct Implementation;
  std::unique_ptr<Implementation> m_implementation;
};

} // namespace calograin
