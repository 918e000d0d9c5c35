// calograin-match: the rules of this folder as a process, for calograin.deploy.matching.
//
// The argument names a question below. Standard input is its details as JSON, and standard output is its answer.
// A refusal goes to standard error.

#include "matching/Card.h"
#include "matching/Coverage.h"
#include "matching/Input.h"

#include <nlohmann/json.hpp>

#include <iostream>

using nlohmann::json;

namespace calograin {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mismatch, check, cause)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelName, file, pdg)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Source, name, encoding, provenance, geometry, merged)

namespace {

  /// "models" has each one's file, card, stated particles and collections.
  std::vector<Coverage> coverages(const json& details) {
    std::vector<Coverage> models;
    for (const json& model : details.at("models")) {
      models.emplace_back(readCard(model.at("card")), ModelName{model.at("file"), model.at("pdg")},
                          model.at("collections"));
    }
    return models;
  }

  /// "events" has lists of [PDG code, vertex, momentum].
  std::vector<std::vector<Primary>> primaries(const json& details) {
    std::vector<std::vector<Primary>> events;
    for (const json& event : details.at("events")) {
      auto& list = events.emplace_back();
      for (const json& primary : event) {
        list.push_back({primary.at(0), primary.at(1), primary.at(2)});
      }
    }
    return events;
  }

  /// Keeps the first mismatch of each check.
  void note(const Mismatch& mismatch, std::vector<Mismatch>& found) {
    if (std::ranges::find(found, mismatch.check, &Mismatch::check) == found.end()) {
      found.push_back(mismatch);
    }
  }

  json askNames(const json& details) {
    json names = json::array();
    for (const json& text : details.at("models")) {
      names.push_back(ModelName::parse(text));
    }
    return names;
  }

  json askCollections(const json& details) {
    validate(details.at("allowed"));
    const std::vector<std::string> offered = details.at("offered");
    return findCollections(readCard(details.at("card")), offered, details.at("ordered"));
  }

  /// "showers" has, for each source, lists of [cell ID, x, y, z].
  json askInputs(const json& details) {
    const json card = readCard(details.at("card"));
    json inputs = json::array();
    for (const json& source : details.at("sources")) {
      const Input input(card, inputs.size(), source);
      std::vector<Mismatch> found = input.mismatches();
      for (const json& shower : details.at("showers").at(inputs.size())) {
        std::vector<Hit> hits;
        for (const json& hit : shower) {
          hits.push_back({hit.at(0), 0, hit.at(1), hit.at(2), hit.at(3)});
        }
        if (const auto mismatch = input.misplaced(hits)) {
          note(*mismatch, found);
        }
      }
      inputs.push_back({{"merged", input.merged()}, {"mismatches", found}});
    }
    return inputs;
  }

  /// "whole_events" says that nothing chooses between the models, and "shape_names" are those that the clusters have.
  json askTasks(const json& details) {
    const std::vector<Coverage> models = coverages(details);
    const Tasks tasks = tasksOf(models);
    if (details.at("whole_events")) {
      tasks.requireOneModelEach();
    }
    json limits = json::array();
    for (const Coverage& model : models) {
      const auto& [trained, usable, direction] = model.limits();
      limits.push_back({{"trained_gev", trained}, {"usable_gev", usable}, {"direction", direction}});
    }
    return {{"limits", limits},
            {"gives_energy", tasks.givesEnergy()},
            {"shape_names", tasks.withProbabilities(details.at("shape_names"))}};
  }

  json askEvents(const json& details) {
    const std::vector<Coverage> models = coverages(details);
    std::vector<Mismatch> found;
    for (const auto& event : primaries(details)) {
      for (const Coverage& model : models) {
        for (const Mismatch& mismatch : model.checkEvent(event)) {
          note(mismatch, found);
        }
      }
    }
    return found;
  }

  json askUnidentified(const json& details) {
    const std::vector<Coverage> models = coverages(details);
    std::vector<Mismatch> found;
    for (const auto& event : primaries(details)) {
      if (const auto mismatch = checkKinds(models, event)) {
        note(*mismatch, found);
      }
    }
    return found;
  }

  /// "clusters" has the members of each ClusterSummary as a list. The answer lists, for each model, those that get it.
  json askClusters(const json& details) {
    const std::vector<Coverage> models = coverages(details);
    const Allowed allowed = details.at("allowed");
    std::vector<std::vector<std::size_t>> given(models.size());
    for (std::size_t number = 0; const json& cluster : details.at("clusters")) {
      const auto pdg = cluster.at(0).is_null() ? std::nullopt : std::optional(cluster[0].get<int>());
      const ClusterSummary summary{pdg, cluster.at(1), cluster.at(2), cluster.at(3)};
      for (const Task task : allTasks) {
        if (const auto chosen = choose(models, task, summary, allowed)) {
          given[*chosen].push_back(number);
        }
      }
      ++number;
    }
    return given;
  }

} // namespace
} // namespace calograin

int main(int count, char** arguments) {
  using namespace calograin;
  const std::map<std::string, json (*)(const json&)> questions = {
      {"names", askNames},   {"collections", askCollections},   {"inputs", askInputs},    {"tasks", askTasks},
      {"events", askEvents}, {"unidentified", askUnidentified}, {"clusters", askClusters}};
  if (count != 2 || !questions.contains(arguments[1])) {
    std::cerr << "This program is for calograin's own use. Run calograin infer.\n";
    return 2;
  }
  try {
    std::ios::sync_with_stdio(false);
    readingMetadata([&] { std::cout << questions.at(arguments[1])(json::parse(std::cin)); });
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
