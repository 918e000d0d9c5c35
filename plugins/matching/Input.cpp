#include "matching/Input.h"

#include "matching/Card.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <format>
#include <regex>

using nlohmann::json;

namespace calograin {
namespace {

  json parseMetadata(const std::string& text) { return text.empty() ? json::object() : json::parse(text); }

  /// metadata[table][collection], or null.
  json entry(const json& metadata, const char* table, const std::string& collection) {
    return metadata.value(json::json_pointer() / table / collection, json());
  }

  /// For each of the rules that has gains or dead cells, what they were drawn from. `name` is that of the rules' input.
  std::vector<std::string> patterns(const json& rules, std::string name) {
    std::vector<std::string> drawn;
    for (const json& rule : rules) {
      const json& digitisation = rule.at("digitisation");
      if (digitisation.at("gain_spread") != 0 || digitisation.at("dead_fraction") != 0) {
        const std::string stated = textAt(digitisation, "pattern_of");
        drawn.push_back(std::format("seed {} for {}", digitisation.at("seed").dump(), stated.empty() ? name : stated));
      }
      name += "Merged";
    }
    return drawn;
  }

  /// What a collection was called before it went through so many rules.
  std::string nameBefore(const std::string& name, std::size_t rules) {
    return std::regex_replace(name, std::regex(std::format("(Merged){{0,{}}}$", rules)), "");
  }

  bool sumsCells(const json& rules) {
    const auto sums = [](const json& step) { return step.at("step") != "Select" && step.at("step") != "Keep"; };
    return std::ranges::any_of(rules, [&](const json& rule) { return std::ranges::any_of(rule.at("steps"), sums); });
  }

  /// The ending by which a reference physics list names its electromagnetic part, as in FTFP_BERT_EMZ.
  std::string electromagneticOption(const std::string& physicsList) {
    static const std::regex option("_(EM.|LIV|PEN|_GS|_SS|WVI|_LE)$");
    std::smatch match;
    return std::regex_search(physicsList, match, option) ? match.str() : "";
  }

} // namespace

Input::Input(const json& card, std::size_t number, const Source& source) : m_name(source.name) {
  const json& expected = card.at("collections").at(number);
  const json provenance = parseMetadata(source.provenance);
  const json geometry = entry(parseMetadata(source.geometry), "collections", m_name);
  const json design = entry(provenance, "designs", m_name);
  const json rules = entry(provenance, "readouts", m_name);
  const bool untouched = textAt(design, "signature").empty();
  const bool builtToDesign = source.merged && untouched;
  const bool hasGeometry = !textAt(geometry, "outline").empty();

  const Fields fields = matchFields(expected, source.encoding);
  matchCalorimeter(expected, geometry, builtToDesign);
  if (!builtToDesign) {
    matchDesign(expected, design, hasGeometry);
  } else if (hasGeometry && geometry["outline"] == expected.at("calorimeter") &&
             !expected.at("rule").at("steps").empty()) {
    m_mismatches.push_back({check::design, m_name + " is declared as merged, but has the fine cells. Leave that out."});
  }
  if (hasGeometry && expected.at("calorimeter").is_null() && sumsCells(rules)) {
    m_mismatches.push_back(
        {check::positions, std::format("The model was trained with no geometry, on merged hits that lie at the "
                                       "centres of their energy, and those of {} lie at the centres of their cells. "
                                       "Give it the fine hits.",
                                       m_name)});
  }
  matchPattern(expected, rules);
  matchPhysics(card, provenance);
  m_placement.emplace(expected, fields, untouched && !builtToDesign && expected.at("history").empty());
}

Fields Input::matchFields(const json& expected, const std::string& encoding) {
  const bool encoded = !expected.at("encoding").is_null();
  const Fields fields = parseEncoding(encoded ? encoding : "cellID:0:-64");
  for (const json& name : expected.at("fields")) {
    if (const auto found = fields.find(name); found != fields.end()) {
      m_fields.push_back(found->second);
    }
  }
  if (m_fields.size() != fields.size() || m_fields.size() != expected.at("fields").size()) {
    throw std::runtime_error(
        std::format("The model takes cell IDs encoded as {}, and {} has {}. The fields must be the same.{}",
                    textAt(expected, "encoding"), m_name, encoding.empty() ? "no known encoding" : encoding,
                    encoding.empty() ? " Give it with --encoding, or in Gaudi with Encodings." : ""));
  }
  return fields;
}

void Input::matchCalorimeter(const json& expected, const json& geometry, bool builtToDesign) {
  const auto compare = [&](const std::string& trained, const std::string& given) {
    if (!trained.empty() && !given.empty() && trained != given && m_mismatches.empty()) {
      m_mismatches.push_back({check::calorimeter, std::format("The model is for {}, and {} is from {}. Use a model "
                                                              "trained for this calorimeter.",
                                                              trained, m_name, given)});
    }
  };
  const auto inWords = [](const std::string& sensitive) { return sensitive.empty() ? "" : "the sensors " + sensitive; };
  const std::string trained = textAt(expected, "sensitive"), given = textAt(geometry, "sensitive");
  // A detector that is built to a design has larger cells than the one that was simulated, and may have fewer layers.
  if (builtToDesign && !trained.empty() && !given.empty()) {
    static const std::regex count(R"(\d+ of )");
    compare(inWords(std::regex_replace(trained, count, "")), inWords(std::regex_replace(given, count, "")));
    return;
  }
  compare(textAt(expected, "calorimeter"), textAt(geometry, "outline"));
  compare(inWords(trained), inWords(given));
}

void Input::matchDesign(const json& expected, const json& design, bool hasGeometry) {
  const std::string signature = textAt(design, "signature");
  const std::string wanted = expected.at("description");
  const std::string done = textAt(design, "description");
  if (const json& accepts = expected.at("accepts"); accepts.contains(signature)) {
    m_merged = accepts[signature];
    return;
  }
  m_merged = !signature.empty();
  // A card of release 0.1 lacks the signature that its design has in a file with no geometry.
  if (!expected.contains("placement") && hasGeometry == expected.at("calorimeter").is_null() && done == wanted) {
    return;
  }
  m_mismatches.push_back({check::design, std::format("The model takes hits after '{}', and {} has had '{}'. Bring fine "
                                                     "hits to its design with calograin merge --model.",
                                                     wanted, m_name, done.empty() ? "no merging" : done)});
}

void Input::matchPattern(const json& expected, const json& rules) {
  json stages = expected.at("history");
  const std::string origin = nameBefore(expected.at("name"), stages.size());
  stages.push_back(expected.at("rule"));
  const std::vector<std::string> trained = patterns(stages, origin);
  const std::vector<std::string> given = patterns(rules, nameBefore(m_name, rules.size()));
  // Hits may still lack the model's last patterns, and hits with more than it has are of another design.
  const auto [inTrained, inGiven] = std::ranges::mismatch(trained, given);
  if (inTrained != trained.end() && inGiven != given.end()) {
    m_mismatches.push_back(
        {check::pattern, std::format("The model's gains and dead cells are those of {}, and {} has those of {}. Merge "
                                     "the fine hits with calograin merge --model.",
                                     *inTrained, m_name, *inGiven)});
  }
}

void Input::matchPhysics(const json& card, const json& provenance) {
  const json physics = card.value("physics", json::object());
  const auto differ = [&](const std::string& what, const std::string& trained, const std::string& given) {
    m_mismatches.push_back({check::physics, std::format("The model was trained with the {} {}, and {} was simulated "
                                                        "with {}. Use the same for both.",
                                                        what, trained, m_name, given)});
  };
  const std::string trained = textAt(physics, "physics_list"), given = textAt(provenance, "physics_list");
  if (!trained.empty() && !given.empty() && trained != given) {
    // The hadronic part of a list hardly touches the shower of an electron or a photon, or a pi0's two.
    const auto isElectromagnetic = [](const json& pdg) { return pdg == 22 || pdg == 111 || pdg == 11 || pdg == -11; };
    if (!std::ranges::all_of(card.at("pdg"), isElectromagnetic) ||
        electromagneticOption(trained) != electromagneticOption(given)) {
      differ("physics list", trained, given);
    }
  }
  const char* cut = "range_cut_mm";
  if (physics.contains(cut) && provenance.contains(cut) && physics[cut] != provenance[cut]) {
    differ("range cut", physics[cut].dump() + " mm", provenance[cut].dump() + " mm");
  }
}

std::optional<Mismatch> Input::misplaced(std::span<const Hit> hits) const {
  const std::optional<std::string> fault = m_placement->fault(hits);
  if (!fault) {
    return std::nullopt;
  }
  return Mismatch{check::positions,
                  std::format("The hits of {} are not in the model's calorimeter: {}. They are from another one, or "
                              "merged already. Hits that have the model's own design can be declared as merged.",
                              m_name, *fault)};
}

} // namespace calograin
