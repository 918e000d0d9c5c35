#include "calograin/Calibrator.h"

#include "inference/Model.h"

#include <deque>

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

struct Calibrator::Implementation {
  std::deque<Model> models;
  std::vector<Coverage> coverages;
  Allowed allowed;
};

Calibrator::Calibrator(const std::vector<std::string>& models, const std::vector<Source>& sources,
                       const Allowed& allowed)
    : m_implementation(std::make_unique<Implementation>()) {
  if (models.empty()) {
    throw std::runtime_error("Give at least one model.");
  }
  Implementation& self = *m_implementation;
  self.allowed = allowed;
  for (const std::string& name : models) {
    self.coverages.push_back(self.models.emplace_back(ModelName::parse(name), sources, 1, allowed).coverage());
  }
}

Calibrator::~Calibrator() = default;
Calibrator::Calibrator(Calibrator&&) noexcept = default;
Calibrator& Calibrator::operator=(Calibrator&&) noexcept = default;

std::optional<Estimate> Calibrator::operator()(const Cluster& cluster) const {
  const Implementation& self = *m_implementation;
  const std::optional<std::size_t> chosen = choose(self.coverages, summarise(cluster), self.allowed);
  if (!chosen) {
    return std::nullopt;
  }
  const Estimate estimate = self.models[*chosen].estimate(cluster.hits);
  const auto [lowest, highest] = self.coverages[*chosen].usableEnergies();
  return estimate.energy >= lowest && estimate.energy <= highest ? std::optional(estimate) : std::nullopt;
}

void Calibrator::checkUnidentified(std::span<const Primary> primaries) const {
  if (const std::optional<Mismatch> mismatch = checkKinds(m_implementation->coverages, primaries)) {
    refuse(*mismatch, m_implementation->allowed);
  }
}

} // namespace calograin
