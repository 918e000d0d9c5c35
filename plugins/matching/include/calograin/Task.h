#pragma once

#include <array>

namespace calograin {

/// What a model finds. These are the kinds of task whose answers a cluster can hold.
enum class Task { energy, axis, identity };
inline constexpr std::array allTasks = {Task::energy, Task::axis, Task::identity};

/// The bits of a cluster's type that belong to one task, so that no model disturbs the marks of another.
struct Flags {
  /// The shower is outside the model's training range. It is also set with notCovered.
  int outOfRange;
  /// No model of the task covered the cluster, which has kept what it had.
  int notCovered;
};

/// Bits 30 and 29 for the energy, 28 and 27 for the axis, and 26 and 25 for the identity.
constexpr Flags flagsOf(Task task) {
  const int highest = 30 - 2 * static_cast<int>(task);
  return {1 << highest, 1 << (highest - 1)};
}

} // namespace calograin
