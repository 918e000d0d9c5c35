#pragma once

#include <boost/algorithm/hex.hpp>

#include <string>

namespace calograin {

/// DD4hep parses a text property, and so strips its quotes and spaces. Paths and JSON arrive in hexadecimal.
inline std::string fromHex(const std::string& property) { return boost::algorithm::unhex(property); }

} // namespace calograin
