#pragma once

#include <calograin/Findings.h>

#include <edm4hep/Constants.h>
#include <edm4hep/MutableCluster.h>
#include <podio/FrameCategories.h>

#include <limits>

namespace calograin {

/// The shape parameter of a cluster that has no value for it.
inline constexpr float noValue = std::numeric_limits<float>::quiet_NaN();

inline std::string shapeNamesKey(const std::string& collection) {
  return podio::collMetadataParamName(collection, edm4hep::labels::ShapeParameterNames);
}

/// Sets a task's two bits, for its answer or for the lack of one.
template <class Answer>
void mark(edm4hep::MutableCluster& cluster, Task task, const std::optional<Answer>& answer) {
  const auto [outOfRange, notCovered] = flagsOf(task);
  int flags = outOfRange | notCovered;
  const int others = cluster.getType() & ~flags;
  if (answer) {
    flags = answer->outOfRange ? outOfRange : 0;
  }
  cluster.setType(others | flags);
}

inline void recordEnergy(edm4hep::MutableCluster& cluster, const std::optional<Estimate>& estimate) {
  mark(cluster, Task::energy, estimate);
  if (estimate) {
    cluster.setEnergy(estimate->energy);
    cluster.setEnergyError(estimate->uncertainty);
  }
}

inline void recordAxis(edm4hep::MutableCluster& cluster, const std::optional<Axis>& axis) {
  mark(cluster, Task::axis, axis);
  if (axis) {
    cluster.setPosition(axis->point.data());
    cluster.setPositionError(axis->positionCovariance());
    cluster.setITheta(axis->theta());
    cluster.setIPhi(axis->phi());
    cluster.setDirectionError(axis->directionCovariance().data());
  }
}

/// Appends a shape parameter for each of so many classes.
inline void recordIdentity(edm4hep::MutableCluster& cluster, const std::optional<Identity>& identity,
                           std::size_t classes) {
  mark(cluster, Task::identity, identity);
  for (std::size_t k = 0; k < classes; ++k) {
    cluster.addToShapeParameters(identity ? identity->probabilities[k] : noValue);
  }
}

} // namespace calograin
