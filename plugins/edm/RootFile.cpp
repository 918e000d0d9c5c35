#include "edm/RootFile.h"

#include <TFile.h>

#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <random>
#include <stdexcept>

namespace calograin {
namespace {

  std::runtime_error failure(const std::string& action, const std::string& path) {
    return std::runtime_error("Cannot " + action + " " + path + ": " + std::strerror(errno));
  }

  /// Another name for a file or a folder, in which ROOT finds nothing to interpret. It holds while this object lives.
  class PlainName {
  public:
    explicit PlainName(const std::string& path) : m_descriptor(::open(path.c_str(), O_PATH | O_CLOEXEC)) {
      if (m_descriptor < 0) {
        throw failure("open", path);
      }
    }
    PlainName(const PlainName&) = delete;
    ~PlainName() { ::close(m_descriptor); }

    std::string text() const { return "/proc/self/fd/" + std::to_string(m_descriptor); }

  private:
    int m_descriptor;
  };

} // namespace

std::unique_ptr<TFile> openRootFile(const std::string& path, const char* mode) {
  const PlainName name(path);
  auto file = std::make_unique<TFile>(name.text().c_str(), mode);
  if (file->IsZombie()) {
    throw failure("open", path);
  }
  return file;
}

std::unique_ptr<TFile> createRootFile(const std::string& path, int compression) {
  namespace fs = std::filesystem;
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    throw std::runtime_error("Cannot write " + path + ": it is not a plain file");
  }
  // The file's own name may be as odd as its folder's, so it gets that name only once it is open.
  const PlainName folder(fs::absolute(path).parent_path());
  const std::string interim = folder.text() + "/.calograin-" + std::to_string(std::random_device()()) + ".root";
  auto file = std::make_unique<TFile>(interim.c_str(), "CREATE", "", compression);
  if (file->IsZombie() || std::rename(interim.c_str(), path.c_str()) != 0) {
    const auto error = failure("write", path);
    std::remove(interim.c_str());
    throw error;
  }
  return file;
}

} // namespace calograin
