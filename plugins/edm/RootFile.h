#pragma once

// TFile expands $NAME and ~ in a file's name, and reads ? and # as parts of a URL. These take a path literally.

#include <memory>
#include <string>

class TFile;

namespace calograin {

/// Opens a file that exists, in the mode "READ" or "UPDATE". Throws on failure.
std::unique_ptr<TFile> openRootFile(const std::string& path, const char* mode);

/// Makes an empty file, in place of any that has its name. Throws on failure.
std::unique_ptr<TFile> createRootFile(const std::string& path, int compression);

} // namespace calograin
