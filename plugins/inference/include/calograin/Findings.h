#pragma once

#include <calograin/Task.h>

#include <array>
#include <optional>
#include <vector>

namespace calograin {

struct Estimate {
  float energy;
  float uncertainty;
  /// The energy is outside the range that the model was trained on.
  bool outOfRange;
};

/// The line along which a shower's particle flew.
struct Axis {
  /// The point of the line at the shower's energy-weighted depth, in mm.
  std::array<float, 3> point;
  /// A unit vector.
  std::array<float, 3> direction;
  /// In mm and rad, for each of the two directions across the line.
  float positionError, angleError;
  /// The shower's energy or this direction is outside what the model was trained on.
  bool outOfRange;

  float theta() const;
  float phi() const;
  /// The lower triangle for x, y and z, as in a cluster's positionError. Along the line the point is a convention, and
  /// has the same variance as across it, so that the matrix can be inverted.
  std::array<float, 6> positionCovariance() const;
  /// The lower triangle for theta and phi, as in a cluster's directionError.
  std::array<float, 3> directionCovariance() const;
};

struct Identity {
  /// One for each of the model's classes, for equal priors.
  std::vector<float> probabilities;
  /// The shower's energy is outside the range that the model was trained on.
  bool outOfRange;
};

/// What models have found for one shower. A task that had no model for it is empty.
struct Findings {
  std::optional<Estimate> energy;
  std::optional<Axis> axis;
  std::optional<Identity> identity;
  /// The axis' point. With no axis, an Estimator gives the energy-weighted centre of the hits that the design reads.
  std::optional<std::array<float, 3>> position;
};

} // namespace calograin
