#include "matching/Encoding.h"

#include <regex>
#include <sstream>

namespace calograin {

Fields parseEncoding(const std::string& encoding) {
  static const std::regex pattern(R"(\s*([^:\s]+)\s*(?::\s*(\d{1,2})\s*)?:\s*([-+]?\d{1,2})\s*)");
  Fields fields;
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
    fields.try_emplace(match[1], Field{offset, std::abs(width), width < 0});
  }
  return fields;
}

} // namespace calograin
