#include "calograin/Estimator.h"

#include "inference/Model.h"

namespace calograin {

struct Estimator::Implementation {
  Model model;
  Allowed allowed;
};

Estimator::Estimator(const std::string& model, const std::vector<Source>& sources, int threads, const Allowed& allowed)
    : m_implementation(new Implementation{{ModelName::parse(model), sources, threads, allowed}, allowed}) {
  m_implementation->model.graph().requireAllSources();
}

Estimator::~Estimator() = default;
Estimator::Estimator(Estimator&&) noexcept = default;
Estimator& Estimator::operator=(Estimator&&) noexcept = default;

const std::string& Estimator::card() const { return m_implementation->model.graph().cardText(); }

Estimate Estimator::operator()(std::span<const std::vector<Hit>> collections) const {
  return m_implementation->model.estimate(collections);
}

Shower Estimator::measure(std::span<const std::vector<Hit>> collections) const {
  return m_implementation->model.measure(collections);
}

void Estimator::check(std::span<const Primary> primaries) const {
  for (const Mismatch& mismatch : m_implementation->model.coverage().checkEvent(primaries)) {
    refuse(mismatch, m_implementation->allowed);
  }
}

} // namespace calograin
