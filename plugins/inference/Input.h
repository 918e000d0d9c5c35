#pragma once

#include "calograin/Estimator.h"

#include <nlohmann/json_fwd.hpp>

namespace calograin {

/// One of a model's collections, matched with a source of hits.
class Input {
public:
  /// `expected` is an item of the card's "collections". Throws if the source does not match it.
  Input(const nlohmann::json& expected, const Source& source);

  /// Whether the graph is to skip its merging.
  bool merged() const { return m_merged; }
  std::size_t fieldCount() const { return m_fields.size(); }

  /// Writes the values of the model's fields, in its order.
  void decode(std::uint64_t cellID, std::int64_t* values) const {
    for (const Field& field : m_fields) {
      const std::uint64_t top = cellID << (64 - field.offset - field.width);
      *values++ = field.isSigned ? static_cast<std::int64_t>(top) >> (64 - field.width)
                                 : static_cast<std::int64_t>(top >> (64 - field.width));
    }
  }

  struct Field {
    int offset;
    int width;
    bool isSigned;
  };

private:
  std::vector<Field> m_fields;
  bool m_merged;
};

} // namespace calograin
