#include "inference/Model.h"

#include "matching/Card.h"

#include <format>

namespace calograin {
namespace {

  /// The last two are the hits that the graph hands to its estimator, after merging and the threshold.
  constexpr std::array<const char*, 4> outputNames = {"estimate", "uncertainty", "energy", "position"};
  constexpr std::array<const char*, 4> axisNames = {"axis_point", "axis_direction", "position_error", "angle_error"};

  std::span<const float> exactly(std::size_t count, const Ort::Value& tensor) {
    const std::span<const float> values = valuesOf<float>(tensor);
    if (values.size() != count) {
      throw std::runtime_error(
          std::format("The model is damaged: an output has {} values, not {}.", values.size(), count));
    }
    return values;
  }

  std::array<float, 3> vectorOf(const Ort::Value& tensor) {
    const std::span<const float> values = exactly(3, tensor);
    return {values[0], values[1], values[2]};
  }

  /// From the tensors of axisNames.
  Axis toAxis(std::span<const Ort::Value> outputs, const Limits& limits, bool outOfRange) {
    Axis axis{vectorOf(outputs[0]), vectorOf(outputs[1]), exactly(1, outputs[2])[0], exactly(1, outputs[3])[0],
              outOfRange};
    for (int k = 0; k < 3; ++k) {
      axis.outOfRange |= !(axis.direction[k] >= limits.direction[0][k] && axis.direction[k] <= limits.direction[1][k]);
    }
    return axis;
  }

  std::deque<Model> load(const std::vector<std::string>& names, const std::vector<Source>& sources, int threads,
                         const Allowed& allowed) {
    std::deque<Model> models;
    for (const std::string& name : names) {
      models.emplace_back(ModelName::parse(name), sources, threads, allowed);
    }
    return models;
  }

  std::vector<Coverage> coveragesOf(const std::deque<Model>& models) {
    std::vector<Coverage> coverages;
    std::ranges::transform(models, std::back_inserter(coverages), &Model::coverage);
    return coverages;
  }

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
    : m_graph(name.file, threads, std::span(outputNames).last(2)),
      m_outputNames(outputNames.begin(), outputNames.end()) {
  const nlohmann::json& card = m_graph.card();
  if (!card.contains("estimator")) {
    throw std::runtime_error(name.file + " holds a design and no estimator. Take a model from a run folder's models/.");
  }
  m_graph.connect(sources, allowed);
  readingMetadata([&] { m_coverage.emplace(card, name, m_graph.places()); });
  if (const Task task = m_coverage->purpose().task; task == Task::axis) {
    m_outputNames.insert(m_outputNames.end(), axisNames.begin(), axisNames.end());
  } else if (task == Task::identity) {
    m_outputNames.push_back("probability");
  }
}

Estimate Model::estimate(std::span<const std::vector<Hit>> hits) const {
  return toEstimate(m_graph.run(hits, std::span(outputNames).first(2)));
}

Shower Model::measure(std::span<const std::vector<Hit>> hits) const { return toShower(m_graph.run(hits, outputNames)); }

Shower Model::find(std::span<const std::vector<Hit>> hits, Findings& findings) const {
  const std::vector<Ort::Value> outputs = m_graph.run(hits, m_outputNames);
  const Shower shower = toShower(outputs);
  const auto own = std::span(outputs).subspan(outputNames.size());
  switch (const Purpose& purpose = m_coverage->purpose(); purpose.task) {
  case Task::energy:
    findings.energy = shower.estimate;
    break;
  case Task::axis:
    findings.axis = toAxis(own, m_coverage->limits(), shower.estimate.outOfRange);
    break;
  case Task::identity:
    const std::span<const float> probabilities = exactly(purpose.classes.size(), own[0]);
    findings.identity = Identity{{probabilities.begin(), probabilities.end()}, shower.estimate.outOfRange};
  }
  return shower;
}

Estimate Model::toEstimate(std::span<const Ort::Value> outputs) const {
  const float energy = *outputs[0].GetTensorData<float>();
  const auto [lowest, highest] = m_coverage->limits().trainedGev;
  return {energy, *outputs[1].GetTensorData<float>(), !(energy >= lowest && energy <= highest)};
}

Shower Model::toShower(std::span<const Ort::Value> outputs) const {
  return {toEstimate(outputs), centreOf(valuesOf<float>(outputs[2]), valuesOf<float>(outputs[3]))};
}

Models::Models(const std::vector<std::string>& names, const std::vector<Source>& sources, int threads,
               const Allowed& allowed)
    : each(load(names, sources, threads, allowed)), coverages(coveragesOf(each)), tasks(tasksOf(coverages)),
      allowed(allowed) {}

} // namespace calograin
