#include "matching/Tasks.h"

#include "matching/Mismatch.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <format>

using nlohmann::json;

namespace calograin {

const char* nameOf(Task task) {
  constexpr std::array names = {"energy", "axis", "identity"};
  return names.at(static_cast<std::size_t>(task));
}

Purpose Purpose::of(const json& card, const std::string& file) {
  if (card.at("format") == 1) {
    return {file, Task::energy, {}};
  }
  const json& task = card.at("task");
  const std::string kind = task.at("kind");
  const auto known = std::ranges::find(allTasks, kind, nameOf);
  if (known == allTasks.end()) {
    throw std::runtime_error(
        std::format("{} is for the task '{}' of the kind '{}', and a cluster holds only an energy, "
                    "an axis and an identity. Run it in Python, with Model.outputs.",
                    file, task.at("name").get<std::string>(), kind));
  }
  return {file, *known, *known == Task::identity ? task.at("beams") : json::array()};
}

Tasks::Tasks(std::vector<Purpose> models) : m_models(std::move(models)) {
  if (m_models.empty()) {
    throw std::runtime_error("Give at least one model.");
  }
  const auto first = std::ranges::find(m_models, Task::identity, &Purpose::task);
  for (const Purpose& model : m_models) {
    if (model.task != Task::identity) {
      continue;
    }
    if (model.classes != first->classes) {
      throw std::runtime_error(std::format("{} has the classes {}, and {} has {}. Their probabilities cannot share "
                                           "shape parameters. Run one after the other.",
                                           first->file, listed(first->classes), model.file, listed(model.classes)));
    }
    m_classes = model.classes;
  }
}

bool Tasks::has(Task task) const { return std::ranges::count(m_models, task, &Purpose::task) > 0; }

void Tasks::requireOneModelEach() const {
  for (const Purpose& model : m_models) {
    if (const Purpose& first = *std::ranges::find(m_models, model.task, &Purpose::task); &first != &model) {
      throw std::runtime_error(std::format("Whole events take one model of each kind, and {} and {} are both for the "
                                           "{}. To choose between them, name the clusters to recalibrate.",
                                           first.file, model.file, nameOf(model.task)));
    }
  }
}

std::size_t Tasks::givesEnergy() const {
  return std::ranges::min_element(m_models, {}, &Purpose::task) - m_models.begin();
}

std::vector<std::string> Tasks::withProbabilities(std::vector<std::string> names) const {
  // After an earlier identity model, a name may be taken. All of this one's then get the same number.
  std::string ending;
  const auto nameFor = [&](const std::string& beam) { return "probability_" + beam + ending; };
  const auto isTaken = [&](const std::string& beam) { return std::ranges::count(names, nameFor(beam)) > 0; };
  for (int number = 2; std::ranges::any_of(m_classes, isTaken); ++number) {
    ending = std::format("_{}", number);
  }
  std::ranges::transform(m_classes, std::back_inserter(names), nameFor);
  return names;
}

} // namespace calograin
