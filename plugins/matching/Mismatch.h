#pragma once

#include "calograin/Source.h"

#include <optional>
#include <span>

namespace calograin {

/// A way in which hits are not those that a model was trained on. A user may allow it.
struct Mismatch {
  /// One of the names below.
  std::string check;
  std::string cause;
};

namespace check {
  inline constexpr const char* calorimeter = "calorimeter";
  inline constexpr const char* design = "design";
  inline constexpr const char* pattern = "pattern";
  inline constexpr const char* physics = "physics";
  inline constexpr const char* positions = "positions";
  inline constexpr const char* particle = "particle";
  inline constexpr const char* beam = "beam";
} // namespace check

/// Throws std::runtime_error for a name that no check has.
void validate(const Allowed& allowed);

bool allows(const Allowed& allowed, const std::string& check);

/// Throws std::runtime_error, with the cause, unless the mismatch is allowed.
void refuse(const Mismatch& mismatch, const Allowed& allowed);

/// Like "a, b, c".
std::string listed(std::span<const std::string> items);

} // namespace calograin
