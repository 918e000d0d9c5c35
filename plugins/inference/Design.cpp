#include "calograin/Design.h"

#include "inference/Graph.h"

#include <format>

using nlohmann::json;

namespace calograin {
namespace {

  constexpr std::array<const char*, 4> outputsOfCollection = {"merged_cell_id", "merged_energy", "merged_position",
                                                              "target"};

  MergedHits toHits(std::span<const Ort::Value> outputs) {
    const auto cellID = valuesOf<std::int64_t>(outputs[0]);
    const auto energy = valuesOf<float>(outputs[1]);
    const auto position = valuesOf<float>(outputs[2]);
    const auto targets = valuesOf<std::int64_t>(outputs[3]);
    MergedHits merged{{}, {targets.begin(), targets.end()}};
    for (std::size_t k = 0; k < cellID.size(); ++k) {
      const auto point = position.subspan(3 * k, 3);
      merged.hits.push_back({static_cast<std::uint64_t>(cellID[k]), energy[k], point[0], point[1], point[2]});
    }
    return merged;
  }

} // namespace

struct Design::Implementation {
  explicit Implementation(const std::string& path) : graph(path, 1) {}

  Graph graph;
  std::vector<Source> sources;
  std::vector<std::string> outputNames;
};

Design::Design(const std::string& path, const std::vector<Source>& sources, const Allowed& allowed)
    : m_implementation(std::make_unique<Implementation>(path)) {
  Implementation& self = *m_implementation;
  if (self.graph.card().contains("estimator")) {
    throw std::runtime_error(path + " is a model. Write its design's file with calograin merge --model --design-file.");
  }
  self.graph.connect(sources, allowed);
  requireAllSources(self.graph.places().size(), sources.size());
  self.sources = sources;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    for (const char* name : outputsOfCollection) {
      self.outputNames.push_back(std::format("{}_{}", name, i));
    }
  }
}

Design::~Design() = default;
Design::Design(Design&&) noexcept = default;
Design& Design::operator=(Design&&) noexcept = default;

std::vector<MergedHits> Design::operator()(std::span<const std::vector<Hit>> collections) const {
  const Implementation& self = *m_implementation;
  std::vector<const char*> names;
  std::ranges::transform(self.outputNames, std::back_inserter(names), [](const auto& name) { return name.c_str(); });
  const std::vector<Ort::Value> outputs = self.graph.run(collections, names);

  std::vector<MergedHits> merged(collections.size());
  for (std::size_t i = 0; i < merged.size(); ++i) {
    merged[self.graph.places()[i]] = toHits(std::span(outputs).subspan(i * outputsOfCollection.size()));
  }
  return merged;
}

std::vector<Source> Design::describe(const std::vector<std::string>& names) const {
  const Implementation& self = *m_implementation;
  if (names.size() != self.sources.size()) {
    throw std::runtime_error(std::format("Give a name to each of the {} merged collections.", self.sources.size()));
  }
  const auto parse = [](const std::string& text, const json& empty) {
    return text.empty() ? empty : json::parse(text);
  };
  json provenance = parse(self.sources.front().provenance, {{"format", 1}});
  json geometry = parse(self.sources.front().geometry, {{"version", 1}, {"collections", json::object()}});

  std::vector<Source> described(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::size_t place = self.graph.places()[i];
    const std::string& name = names[place];
    const json& merged = self.graph.card().at("collections").at(i).at("merged");
    described[place] = {name, merged.at("encoding").is_null() ? "" : merged["encoding"].get<std::string>()};
    provenance["designs"][name] = merged.at("design");
    provenance["readouts"][name] = merged.at("history");
    if (!merged.at("geometry").is_null()) {
      geometry["collections"][name] = merged["geometry"];
    }
  }
  for (Source& source : described) {
    source.provenance = provenance.dump();
    source.geometry = geometry.dump();
  }
  return described;
}

} // namespace calograin
