#include "calograin/Estimator.h"

#include "inference/Model.h"

#include <set>

namespace calograin {

struct Estimator::Implementation : Models {
  using Models::Models;

  const Model& givingEnergy() const { return each[tasks.givesEnergy()]; }
};

Estimator::Estimator(const std::string& model, const std::vector<Source>& sources, int threads, const Allowed& allowed)
    : Estimator(together({model}, sources, threads, allowed)) {}

Estimator::Estimator(std::unique_ptr<Implementation> implementation) : m_implementation(std::move(implementation)) {}

Estimator Estimator::together(const std::vector<std::string>& models, const std::vector<Source>& sources, int threads,
                              const Allowed& allowed) {
  auto implementation = std::make_unique<Implementation>(models, sources, threads, allowed);
  implementation->tasks.requireOneModelEach();
  std::set<std::size_t> used;
  for (const Model& model : implementation->each) {
    used.insert(model.graph().places().begin(), model.graph().places().end());
  }
  requireAllSources(used.size(), sources.size());
  return Estimator(std::move(implementation));
}

Estimator::~Estimator() = default;
Estimator::Estimator(Estimator&&) noexcept = default;
Estimator& Estimator::operator=(Estimator&&) noexcept = default;

const std::string& Estimator::card() const { return m_implementation->givingEnergy().graph().cardText(); }

Estimate Estimator::operator()(std::span<const std::vector<Hit>> collections) const {
  return m_implementation->givingEnergy().estimate(collections);
}

Shower Estimator::measure(std::span<const std::vector<Hit>> collections) const {
  return m_implementation->givingEnergy().measure(collections);
}

Findings Estimator::find(std::span<const std::vector<Hit>> collections) const {
  Findings findings;
  for (const Model& model : m_implementation->each) {
    const Shower shower = model.find(collections, findings);
    if (&model == &m_implementation->givingEnergy()) {
      findings.energy = shower.estimate;
      findings.position = shower.centre;
    }
  }
  if (findings.axis) {
    findings.position = findings.axis->point;
  }
  return findings;
}

const std::vector<std::string>& Estimator::classes() const { return m_implementation->tasks.classes(); }

std::vector<std::string> Estimator::shapeNames() const { return m_implementation->tasks.withProbabilities({}); }

void Estimator::check(std::span<const Primary> primaries) const {
  for (const Coverage& model : m_implementation->coverages) {
    for (const Mismatch& mismatch : model.checkEvent(primaries)) {
      refuse(mismatch, m_implementation->allowed);
    }
  }
}

} // namespace calograin
