#pragma once

#include <calograin/Findings.h>
#include <calograin/Source.h>

#include <memory>
#include <span>

namespace calograin {

struct Shower {
  Estimate estimate;
  /// The energy-weighted centre of the hits that the design reads, in mm. It is zero if there are none.
  std::array<float, 3> centre;
};

/// The bit of a cluster's type that marks Estimate::outOfRange, and any cluster that has notCoveredBit.
inline constexpr int outOfRangeBit = flagsOf(Task::energy).outOfRange;
/// The bit of a cluster's type that says that no model covered it, and that it has kept its energy.
inline constexpr int notCoveredBit = flagsOf(Task::energy).notCovered;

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

  /// Runs at most one model of each task, such as {"siw-baseline", "siw-axis", "siw-pi0"}.
  static Estimator together(const std::vector<std::string>& models, const std::vector<Source>& sources, int threads = 1,
                            const Allowed& allowed = {});

  /// One shower: a list of hits for each source. Throws for hits that the model's calorimeter cannot have. With no
  /// energy model, this is the calibrated sum of the axis model, or else of the identity model.
  Estimate operator()(std::span<const std::vector<Hit>> collections) const;

  /// The same, with the centre of its hits.
  Shower measure(std::span<const std::vector<Hit>> collections) const;

  /// All that the models find. It always has an energy and a position.
  Findings find(std::span<const std::vector<Hit>> collections) const;

  /// The beams that Identity::probabilities are for, and their names as a cluster's shape parameters.
  const std::vector<std::string>& classes() const;
  std::vector<std::string> shapeNames() const;

  /// Throws unless a simulated event has one primary, of each model's particle and beam, or none.
  void check(std::span<const Primary> primaries) const;

  /// The model's description of itself, as JSON. Of several, that which gives the energy.
  const std::string& card() const;

private:
  struct Implementation;
  explicit Estimator(std::unique_ptr<Implementation> implementation);

  std::unique_ptr<Implementation> m_implementation;
};

} // namespace calograin
