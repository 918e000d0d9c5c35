#include "inference/Model.h"

namespace calograin {
namespace {

  /// The last two are the hits that the graph hands to its estimator, after merging and the threshold.
  constexpr std::array<const char*, 4> outputNames = {"estimate", "uncertainty", "energy", "position"};

  std::array<float, 3> centreOf(std::span<const float> energy, std::span<const float> position) {
    double total = 0, x = 0, y = 0, z = 0;
    for (std::size_t k = 0; k < energy.size(); ++k) {
      const double weight = energy[k];
      total += weight;
      x += weight * position[3 * k];
      y += weight * position[3 * k + 1];
      z += weight * position[3 * k + 2];
    }
    const auto mean = [&](double moment) { return total > 0 ? static_cast<float>(moment / total) : 0.F; };
    return {mean(x), mean(y), mean(z)};
  }

} // namespace

Model::Model(const ModelName& name, const std::vector<Source>& sources, int threads, const Allowed& allowed)
    : m_graph(name.file, threads, std::span(outputNames).last(2)) {
  const nlohmann::json& card = m_graph.card();
  if (!card.contains("estimator")) {
    throw std::runtime_error(name.file + " holds a design and no estimator. Take a model from a run folder's models/.");
  }
  m_graph.connect(sources, allowed);
  m_coverage.emplace(card, name.pdg, m_graph.places());
  m_energyRange = card.at("energy_range_gev");
}

Estimate Model::estimate(std::span<const std::vector<Hit>> hits) const {
  return toEstimate(m_graph.run(hits, std::span(outputNames).first(2)));
}

Shower Model::measure(std::span<const std::vector<Hit>> hits) const {
  const auto outputs = m_graph.run(hits, outputNames);
  return {toEstimate(outputs), centreOf(valuesOf<float>(outputs[2]), valuesOf<float>(outputs[3]))};
}

Estimate Model::toEstimate(std::span<const Ort::Value> outputs) const {
  const float energy = *outputs[0].GetTensorData<float>();
  const bool inRange = energy >= m_energyRange[0] && energy <= m_energyRange[1];
  return {energy, *outputs[1].GetTensorData<float>(), !inRange};
}

} // namespace calograin
