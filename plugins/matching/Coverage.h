#pragma once

#include "matching/Mismatch.h"
#include "matching/Tasks.h"

#include <nlohmann/json_fwd.hpp>

namespace calograin {

/// A model as a user names it: "hadrons.onnx", or "hadrons.onnx:2112,130" with the particles that it is to serve.
struct ModelName {
  static ModelName parse(const std::string& text);

  std::string file;
  std::vector<int> pdg;
};

/// What decides which model a cluster gets.
struct ClusterSummary {
  /// That of its reconstructed particle. Zero if it has none, and unset if the particles are unknown.
  std::optional<int> pdg;
  /// The energy-weighted centre of its hits in the offered collections.
  std::array<double, 3> centre{};
  /// Its hits and their energy in each of the offered collections, and lastly in all others.
  std::vector<double> hits, energy;
};

/// What a model's own answer is held against. Each is the lowest and the highest value.
struct Limits {
  /// Of its estimate, which is a calibrated sum for a task other than energy. Beyond them its answer is flagged.
  std::array<double, 2> trainedGev;
  /// Beyond these it does not cover an existing cluster.
  std::array<double, 2> usableGev;
  /// Of the components of an axis' direction. Beyond them the axis is flagged.
  std::array<std::array<double, 3>, 2> direction;
};

/// The showers that a model answers for: which particles, in which collections, from where, and at which energies.
class Coverage {
public:
  /// The name's particles replace those of the card. `collections` is from findCollections.
  Coverage(const nlohmann::json& card, const ModelName& name, std::vector<std::size_t> collections);

  const Purpose& purpose() const { return m_purpose; }
  const Limits& limits() const { return m_limits; }

  /// What an event's primaries have against taking all its hits for one shower.
  std::vector<Mismatch> checkEvent(std::span<const Primary> primaries) const;

  /// The model of a task for a cluster, if any covers it. One for its very particle comes before one for its kind, and
  /// otherwise the first is taken.
  friend std::optional<std::size_t> choose(std::span<const Coverage> models, Task task, const ClusterSummary& cluster,
                                           const Allowed& allowed);

  /// What speaks against giving the models clusters whose particles are unknown, in an event with these primaries.
  friend std::optional<Mismatch> checkKinds(std::span<const Coverage> models, std::span<const Primary> primaries);

private:
  using Point = std::array<double, 3>;
  using Box = std::array<Point, 2>;

  /// Like "The axis model".
  std::string subject() const;
  bool serves(int pdg) const;
  bool servesKindOf(int pdg) const;
  bool holdsHitsOf(const ClusterSummary& cluster) const;
  bool facesCluster(const ClusterSummary& cluster) const;
  bool coversPolarAngle(double cosTheta, double margin) const;
  std::optional<Mismatch> checkBeam(const Primary& primary) const;

  Purpose m_purpose;
  std::vector<int> m_pdg;
  bool m_stated;
  std::vector<std::size_t> m_collections;
  Limits m_limits{};
  /// The lowest and the highest of the training primaries, where the card has them. See describe_beam in Python.
  std::optional<Box> m_direction, m_impact;
  std::array<double, 2> m_absCosTheta{};
  Point m_vertex{};
};

Tasks tasksOf(std::span<const Coverage> models);

} // namespace calograin
