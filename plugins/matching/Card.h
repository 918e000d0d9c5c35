#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace calograin {

/// Parses a model's card. One of release 0.1 gains those of today's keys that follow from what it says.
nlohmann::json readCard(const std::string& text);

/// For each collection that a model takes, its place among the `offered` names.
///
/// A collection is found by its name, with or without "Merged". Failing that, names that are `ordered` stand for the
/// model's collections in turn, if they are as many. Throws std::runtime_error if neither gives them all.
std::vector<std::size_t> findCollections(const nlohmann::json& card, std::span<const std::string> offered,
                                         bool ordered = true);

/// Runs something that reads cards or metadata, and gives any fault in those as a std::runtime_error.
void readingMetadata(const std::function<void()>& read);

/// The text of a key, or "" where it is missing or null.
std::string textAt(const nlohmann::json& object, const char* key);

} // namespace calograin
