#pragma once

#include "calograin/Estimator.h"
#include "inference/Graph.h"
#include "matching/Coverage.h"

namespace calograin {

/// An estimator's graph, connected to those of the sources that it takes.
class Model {
public:
  Model(const ModelName& name, const std::vector<Source>& sources, int threads, const Allowed& allowed);

  /// `hits` has a list for each source.
  Estimate estimate(std::span<const std::vector<Hit>> hits) const;
  Shower measure(std::span<const std::vector<Hit>> hits) const;

  const Graph& graph() const { return m_graph; }
  const Coverage& coverage() const { return *m_coverage; }

private:
  Estimate toEstimate(std::span<const Ort::Value> outputs) const;

  Graph m_graph;
  std::optional<Coverage> m_coverage;
  std::array<double, 2> m_energyRange{};
};

} // namespace calograin
