#pragma once

#include <calograin/Estimator.h>

#include <optional>

namespace calograin {

struct Cluster {
  /// The PDG code of its reconstructed particle. Zero if it has none, and unset if no particles are known.
  std::optional<int> pdg;
  /// Its hits in each of the sources.
  std::vector<std::vector<Hit>> hits;
  /// Its hits in any other collection.
  std::vector<Hit> others;
};

/// Gives each cluster the model of each task for its particle and its region. Any number of threads may call one at
/// once.
class Calibrator {
public:
  /// Each model finds its own collections among the sources. Throws std::runtime_error as an Estimator does.
  Calibrator(const std::vector<std::string>& models, const std::vector<Source>& sources, const Allowed& allowed = {});
  ~Calibrator();
  Calibrator(Calibrator&&) noexcept;
  Calibrator& operator=(Calibrator&&) noexcept;

  /// Nothing if no energy model covers the cluster.
  std::optional<Estimate> operator()(const Cluster& cluster) const;

  /// The answer of each task that has a model which covers the cluster. The energy is only ever an energy model's.
  Findings find(const Cluster& cluster) const;

  /// Whether any of the models is for this task.
  bool has(Task task) const;

  /// The beams that Identity::probabilities are for.
  const std::vector<std::string>& classes() const;

  /// The `existing` names of a cluster's shape parameters, and after them those of the probabilities.
  std::vector<std::string> shapeNames(std::vector<std::string> existing) const;

  /// For an event whose clusters' particles are unknown. Throws unless the models are for one kind of particle, and
  /// the primaries, of which there may be none, are of that kind.
  void checkUnidentified(std::span<const Primary> primaries) const;

private:
  struct Implementation;
  std::unique_ptr<Implementation> m_implementation;
};

} // namespace calograin
