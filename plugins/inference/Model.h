#pragma once

#include "calograin/Estimator.h"
#include "inference/Graph.h"
#include "matching/Coverage.h"

#include <deque>

namespace calograin {

/// An estimator's graph, connected to those of the sources that it takes.
class Model {
public:
  Model(const ModelName& name, const std::vector<Source>& sources, int threads, const Allowed& allowed);

  /// `hits` has a list for each source. For a task other than energy, this is the model's calibrated sum.
  Estimate estimate(std::span<const std::vector<Hit>> hits) const;
  Shower measure(std::span<const std::vector<Hit>> hits) const;

  /// Like measure, and also puts the answer to the model's own task into `findings`.
  Shower find(std::span<const std::vector<Hit>> hits, Findings& findings) const;

  const Graph& graph() const { return m_graph; }
  const Coverage& coverage() const { return *m_coverage; }

private:
  Estimate toEstimate(std::span<const Ort::Value> outputs) const;
  Shower toShower(std::span<const Ort::Value> outputs) const;

  Graph m_graph;
  std::optional<Coverage> m_coverage;
  std::vector<const char*> m_outputNames;
};

/// The models of one pass.
struct Models {
  Models(const std::vector<std::string>& names, const std::vector<Source>& sources, int threads,
         const Allowed& allowed);

  std::deque<Model> each;
  std::vector<Coverage> coverages;
  Tasks tasks;
  Allowed allowed;
};

} // namespace calograin
