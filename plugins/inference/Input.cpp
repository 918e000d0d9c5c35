#include "inference/Input.h"

#include <nlohmann/json.hpp>

#include <map>
#include <regex>
#include <sstream>

using nlohmann::json;

namespace calograin {
namespace {

  /// DD4hep's BitFieldCoder does this too, but other frameworks should not need DD4hep to run a model.
  std::map<std::string, Input::Field> parseEncoding(const std::string& encoding) {
    static const std::regex pattern(R"(\s*([^:\s]+)\s*(?::\s*(\d{1,2})\s*)?:\s*([-+]?\d{1,2})\s*)");
    std::map<std::string, Input::Field> fields;
    std::istringstream parts(encoding);
    int end = 0;
    for (std::string part; std::getline(parts, part, ',');) {
      std::smatch match;
      const int width = std::regex_match(part, match, pattern) ? std::stoi(match[3]) : 0;
      const int offset = width != 0 && match[2].matched ? std::stoi(match[2]) : end;
      end = offset + std::abs(width);
      if (width == 0 || end > 64) {
        throw std::runtime_error("'" + part + "' in the encoding '" + encoding + "' is not a field within 64 bits.");
      }
      fields[match[1]] = {offset, std::abs(width), width < 0};
    }
    return fields;
  }

  /// The text at metadata[table][collection][key], or nothing.
  std::string lookUp(const std::string& metadata, const char* table, const std::string& collection, const char* key) {
    const json::json_pointer path = json::json_pointer() / table / collection / key;
    return metadata.empty() ? "" : json::parse(metadata).value(path, "");
  }

} // namespace

Input::Input(const json& expected, const Source& source) {
  const bool encoded = !expected.at("encoding").is_null();
  const auto fields = parseEncoding(encoded ? source.encoding : "cellID:0:-64");
  for (const auto& name : expected.at("fields")) {
    if (const auto found = fields.find(name); found != fields.end()) {
      m_fields.push_back(found->second);
    }
  }
  if (m_fields.size() != fields.size() || m_fields.size() != expected.at("fields").size()) {
    throw std::runtime_error("The model takes cell IDs encoded as " + expected.at("encoding").dump() + ", and " +
                             source.name + " has " + (source.encoding.empty() ? "no known encoding" : source.encoding) +
                             ". The fields must be the same.");
  }

  const std::string calorimeter = lookUp(source.geometry, "collections", source.name, "outline");
  if (!calorimeter.empty() && expected.at("calorimeter").is_string() && expected.at("calorimeter") != calorimeter) {
    throw std::runtime_error("The model is for " + expected.at("calorimeter").get<std::string>() + ", and " +
                             source.name + " is from " + calorimeter + ". Use a model trained for this calorimeter.");
  }

  const std::string signature = lookUp(source.provenance, "designs", source.name, "signature");
  const json& accepts = expected.at("accepts");
  if (source.merged && signature.empty()) {
    m_merged = true;
  } else if (accepts.contains(signature)) {
    m_merged = accepts[signature];
  } else {
    const std::string done = lookUp(source.provenance, "designs", source.name, "description");
    throw std::runtime_error("The model takes hits after '" + expected.at("description").get<std::string>() +
                             "', and " + source.name + " has had '" + (done.empty() ? "no merging" : done) +
                             "'. Bring fine hits to the model's design with calograin merge.");
  }
}

} // namespace calograin
