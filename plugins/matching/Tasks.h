#pragma once

#include "calograin/Task.h"

#include <nlohmann/json_fwd.hpp>

#include <span>
#include <string>
#include <vector>

namespace calograin {

/// As a card has it.
const char* nameOf(Task task);

/// What a model is for.
struct Purpose {
  /// Throws std::runtime_error, with the `file`'s name, for a kind of task that no member of a cluster is for.
  static Purpose of(const nlohmann::json& card, const std::string& file);

  std::string file;
  Task task;
  /// The beams that an identity model tells apart.
  std::vector<std::string> classes;
};

/// What the models of one pass write into clusters together.
class Tasks {
public:
  /// Throws std::runtime_error if there are none, or if their probabilities would mean different things.
  explicit Tasks(std::vector<Purpose> models);

  bool has(Task task) const;

  /// Those of the identity models. Empty if there are none.
  const std::vector<std::string>& classes() const { return m_classes; }

  /// For a shower that is a whole event, where nothing could choose between two models. Throws if a task has two.
  void requireOneModelEach() const;

  /// The model that gives a new cluster its energy: that for energy, or else the calibrated sum of the next task's.
  std::size_t givesEnergy() const;

  /// The `existing` names of shape parameters, and after them one for each class that none of those has.
  std::vector<std::string> withProbabilities(std::vector<std::string> existing) const;

private:
  std::vector<Purpose> m_models;
  std::vector<std::string> m_classes;
};

} // namespace calograin
