#include "calograin/Findings.h"

#include <cmath>
#include <numbers>

namespace calograin {

float Axis::theta() const { return std::atan2(std::hypot(direction[0], direction[1]), direction[2]); }

float Axis::phi() const { return std::atan2(direction[1], direction[0]); }

std::array<float, 6> Axis::positionCovariance() const {
  const float variance = positionError * positionError;
  return {variance, 0, variance, 0, 0, variance};
}

std::array<float, 3> Axis::directionCovariance() const {
  // Towards the z axis, phi ends up even over the whole circle.
  constexpr float evenPhi = std::numbers::pi * std::numbers::pi / 3;
  const float variance = angleError * angleError;
  const float sinSquared = direction[0] * direction[0] + direction[1] * direction[1];
  return {variance, 0, variance < evenPhi * sinSquared ? variance / sinSquared : evenPhi};
}

} // namespace calograin
