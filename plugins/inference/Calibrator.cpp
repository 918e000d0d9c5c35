#include "calograin/Calibrator.h"

#include "inference/Model.h"

namespace calograin {
namespace {

  ClusterSummary summarise(const Cluster& cluster) {
    ClusterSummary summary{cluster.pdg, {}, {}, {}};
    double total = 0;
    const auto add = [&](std::span<const Hit> hits) {
      double sum = 0;
      for (const Hit& hit : hits) {
        const double energy = hit.energy;
        sum += energy;
        summary.centre[0] += energy * hit.x;
        summary.centre[1] += energy * hit.y;
        summary.centre[2] += energy * hit.z;
      }
      summary.hits.push_back(static_cast<double>(hits.size()));
      summary.energy.push_back(sum);
      total += sum;
    };
    std::ranges::for_each(cluster.hits, add);
    add(cluster.others);
    for (double& moment : summary.centre) {
      moment = total > 0 ? moment / total : 0;
    }
    return summary;
  }

} // namespace

struct Calibrator::Implementation : Models {
  using Models::Models;

  /// Adds the answer of the task's model for the cluster, if one covers it.
  void find(Task task, const Cluster& cluster, const ClusterSummary& summary, Findings& findings) const {
    const std::optional<std::size_t> chosen = choose(coverages, task, summary, allowed);
    if (!chosen) {
      return;
    }
    Findings extended = findings;
    const float energy = each[*chosen].find(cluster.hits, extended).estimate.energy;
    if (const auto [lowest, highest] = coverages[*chosen].limits().usableGev; energy >= lowest && energy <= highest) {
      findings = std::move(extended);
    }
  }
};

Calibrator::Calibrator(const std::vector<std::string>& models, const std::vector<Source>& sources,
                       const Allowed& allowed)
    : m_implementation(std::make_unique<Implementation>(models, sources, 1, allowed)) {}

Calibrator::~Calibrator() = default;
Calibrator::Calibrator(Calibrator&&) noexcept = default;
Calibrator& Calibrator::operator=(Calibrator&&) noexcept = default;

std::optional<Estimate> Calibrator::operator()(const Cluster& cluster) const {
  Findings findings;
  m_implementation->find(Task::energy, cluster, summarise(cluster), findings);
  return findings.energy;
}

Findings Calibrator::find(const Cluster& cluster) const {
  const ClusterSummary summary = summarise(cluster);
  Findings findings;
  for (const Task task : allTasks) {
    m_implementation->find(task, cluster, summary, findings);
  }
  if (findings.axis) {
    findings.position = findings.axis->point;
  }
  return findings;
}

bool Calibrator::has(Task task) const { return m_implementation->tasks.has(task); }

const std::vector<std::string>& Calibrator::classes() const { return m_implementation->tasks.classes(); }

std::vector<std::string> Calibrator::shapeNames(std::vector<std::string> existing) const {
  return m_implementation->tasks.withProbabilities(std::move(existing));
}

void Calibrator::checkUnidentified(std::span<const Primary> primaries) const {
  if (const std::optional<Mismatch> mismatch = checkKinds(m_implementation->coverages, primaries)) {
    refuse(*mismatch, m_implementation->allowed);
  }
}

} // namespace calograin
