#include "matching/Mismatch.h"

#include <algorithm>
#include <format>
#include <stdexcept>

namespace calograin {

void validate(const Allowed& allowed) {
  const Allowed known = {check::calorimeter, check::design,   check::pattern, check::physics,
                         check::positions,   check::particle, check::beam};
  for (const std::string& name : allowed) {
    if (!allows(known, name)) {
      throw std::runtime_error(std::format("No check is called '{}'. Choose from {}.", name, listed(known)));
    }
  }
}

bool allows(const Allowed& allowed, const std::string& check) {
  return std::ranges::find(allowed, check) != allowed.end();
}

void refuse(const Mismatch& mismatch, const Allowed& allowed) {
  if (!allows(allowed, mismatch.check)) {
    throw std::runtime_error(std::format("{} To go on regardless, allow '{}'.", mismatch.cause, mismatch.check));
  }
}

std::string listed(std::span<const std::string> items) {
  std::string text;
  for (const std::string& item : items) {
    text += (text.empty() ? "" : ", ") + item;
  }
  return text;
}

} // namespace calograin
