#include "matching/Card.h"

#include "matching/Mismatch.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <format>

using nlohmann::json;

namespace calograin {
namespace {

  /// The sensors of the geometries that release 0.1 shipped, by the words with which its cards name them.
  const std::map<std::string, std::string> shippedSensors = {
      {"siw, fingerprint 051df38108cd23a9", "120 of 0.75 mm Silicon"},
      {"pbwo4, fingerprint ca8e71e8c19fc6dc", "60 of 41.667 mm PbWO4"},
  };

  /// Release 0.1 described a model's training only in the sentences of its provenance.
  void migrate(json& card) {
    const json provenance = card.at("provenance");
    if (const std::string physics = textAt(provenance, "Physics"); !physics.empty()) {
      card["physics"]["physics_list"] = physics.substr(0, physics.find(','));
    }
    const std::string beam = textAt(provenance, "Beam (mm, rad)");
    const auto mentions = [&](const char* setting) { return beam.find(setting) != std::string::npos; };
    if (!beam.empty() && !mentions("direction") && !mentions("angle_spread")) {
      card["beam"] = {{"direction", {{0, 0, 1}, {0, 0, 1}}}, {"abs_cos_theta", {1, 1}}};
    }
    if (const auto known = shippedSensors.find(textAt(provenance, "Geometry")); known != shippedSensors.end()) {
      card["collections"][0]["sensitive"] = known->second;
    }
  }

  std::string withoutMerged(std::string name) {
    constexpr std::string_view suffix = "Merged";
    while (name.ends_with(suffix)) {
      name.resize(name.size() - suffix.size());
    }
    return name;
  }

  /// The place of a name, or of its merged hits. Past the end if there is neither.
  std::size_t placeOf(const std::string& name, std::span<const std::string> offered) {
    const auto exact = std::ranges::find(offered, name);
    const auto found = exact != offered.end() ? exact : std::ranges::find(offered, withoutMerged(name), withoutMerged);
    return found - offered.begin();
  }

} // namespace

json readCard(const std::string& text) {
  json card = json::parse(text);
  if (!card.contains("physics") && card.contains("provenance")) {
    migrate(card);
  }
  return card;
}

std::vector<std::size_t> findCollections(const json& card, std::span<const std::string> offered, bool ordered) {
  std::vector<std::string> wanted;
  std::vector<std::size_t> byName, inTurn;
  bool outOfTurn = false;
  for (const json& collection : card.at("collections")) {
    inTurn.push_back(wanted.size());
    byName.push_back(placeOf(wanted.emplace_back(collection.at("name")), offered));
    outOfTurn |= byName.back() < offered.size() && byName.back() != inTurn.back();
  }
  const auto isUnique = [&](std::size_t place) {
    return place < offered.size() && std::ranges::count(byName, place) == 1;
  };
  if (std::ranges::all_of(byName, isUnique)) {
    return byName;
  }
  if (offered.size() == wanted.size() && (ordered || wanted.size() == 1) && !outOfTurn) {
    return inTurn;
  }
  throw std::runtime_error(
      std::format("The model takes {}, and was offered {}. Where the names differ, name just {}, in the model's order.",
                  listed(wanted), offered.empty() ? "no hits" : listed(offered), wanted.size()));
}

void readingMetadata(const std::function<void()>& read) {
  try {
    read();
  } catch (const json::exception& error) {
    throw std::runtime_error(std::string("The metadata of the model or of the hits is damaged: ") + error.what());
  }
}

std::string textAt(const json& object, const char* key) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
}

} // namespace calograin
