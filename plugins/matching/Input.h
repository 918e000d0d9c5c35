#pragma once

#include "matching/Placement.h"

namespace calograin {

/// One of a model's collections, matched with a source of hits.
class Input {
public:
  /// `number` is the collection's place in the card. Throws std::runtime_error if the cell IDs have other fields,
  /// which nothing can make up for.
  Input(const nlohmann::json& card, std::size_t number, const Source& source);

  /// What the source's metadata has against the model.
  const std::vector<Mismatch>& mismatches() const { return m_mismatches; }

  /// What the positions of a shower's hits have against it.
  std::optional<Mismatch> misplaced(std::span<const Hit> hits) const;

  /// Whether the graph is to skip its merging.
  bool merged() const { return m_merged; }

  /// The fields that the graph takes, in its order.
  const std::vector<Field>& fields() const { return m_fields; }

private:
  Fields matchFields(const nlohmann::json& expected, const std::string& encoding);
  void matchCalorimeter(const nlohmann::json& expected, const nlohmann::json& geometry, bool builtToDesign);
  void matchDesign(const nlohmann::json& expected, const nlohmann::json& design, bool hasGeometry);
  void matchPattern(const nlohmann::json& expected, const nlohmann::json& rules);
  void matchPhysics(const nlohmann::json& card, const nlohmann::json& provenance);

  std::string m_name;
  std::vector<Field> m_fields;
  std::vector<Mismatch> m_mismatches;
  std::optional<Placement> m_placement;
  bool m_merged = true;
};

} // namespace calograin
