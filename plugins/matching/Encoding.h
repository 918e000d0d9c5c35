#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace calograin {

/// Some bits of a cell ID.
struct Field {
  int offset;
  int width;
  bool isSigned;

  /// The bits of a cell ID in which this field has the value, and all others are zero.
  std::uint64_t encode(std::int64_t value) const {
    return static_cast<std::uint64_t>(value) << (64 - width) >> (64 - offset - width);
  }
  std::uint64_t mask() const { return encode(-1); }

  std::int64_t decode(std::uint64_t cellID) const {
    const std::uint64_t top = cellID << (64 - offset - width);
    return isSigned ? static_cast<std::int64_t>(top) >> (64 - width) : static_cast<std::int64_t>(top >> (64 - width));
  }
};

using Fields = std::map<std::string, Field>;

/// DD4hep's BitFieldCoder does this too, but other frameworks should not need DD4hep to run a model.
/// A name that is repeated means its first field, which is where DD4hep writes a volume's number.
Fields parseEncoding(const std::string& encoding);

} // namespace calograin
