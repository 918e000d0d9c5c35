#include "simulation/Library.h"

#include <boost/interprocess/file_mapping.hpp>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

namespace calograin {
namespace {

  namespace ipc = boost::interprocess;

  struct Trailer {
    std::uint64_t indexOffset = 0;
    std::uint64_t entries = 0;
    std::uint64_t checksum = 0;
    char format[16] = "calograin-lib-3";
  };

  ipc::mapped_region mapFile(const std::filesystem::path& path) {
    return {ipc::file_mapping(path.c_str(), ipc::read_only), ipc::read_only};
  }

  /// Of what precedes the trailer, and of the library's name, which is its key. std::hash reads gigabytes a second.
  std::uint64_t checksum(const std::filesystem::path& file, const Trailer& trailer, const std::filesystem::path& name) {
    const std::hash<std::string_view> hash;
    const std::size_t bytes = trailer.indexOffset + trailer.entries * sizeof(Library::Entry);
    const std::uint64_t content = bytes == 0 ? 0 : hash({static_cast<const char*>(mapFile(file).get_address()), bytes});
    return content + hash(name.filename().native() + std::to_string(trailer.entries));
  }

  Trailer readTrailer(const std::filesystem::path& path) {
    Trailer trailer{.format = ""};
    std::ifstream file(path, std::ios::binary);
    file.seekg(-static_cast<std::streamoff>(sizeof trailer), std::ios::end);
    file.read(reinterpret_cast<char*>(&trailer), sizeof trailer);
    return trailer;
  }

} // namespace

Library::Builder::Builder(std::filesystem::path path)
    : m_path(std::move(path)), m_partial(m_path.string() + ".partial"), m_file(m_partial, std::ios::binary) {}

template <class T>
void Library::Builder::write(std::span<const T> items) {
  m_file.write(reinterpret_cast<const char*>(items.data()), static_cast<std::streamsize>(items.size_bytes()));
  m_bytes += items.size_bytes();
  check();
}

void Library::Builder::check() const {
  if (!m_file) {
    throw std::runtime_error("Cannot write " + m_partial.string() + ": " + std::strerror(errno));
  }
}

void Library::Builder::add(std::uint64_t node, const SubShower& shower) {
  m_index.push_back({node, m_bytes, static_cast<std::uint32_t>(shower.waypoints.size()),
                     static_cast<std::uint32_t>(shower.particles.size()),
                     static_cast<std::uint32_t>(shower.segments.size()), shower.extent});
  write(shower.segments);
  write(shower.waypoints);
  write(shower.particles);
}

void Library::Builder::finish() {
  std::ranges::stable_sort(m_index, {}, &Entry::node);
  const std::array<char, alignof(Entry)> padding{};
  write(std::span(padding.data(), -m_bytes % alignof(Entry)));
  Trailer trailer{m_bytes, m_index.size()};
  write<Entry>(m_index);
  m_file.flush();
  check();
  trailer.checksum = checksum(m_partial, trailer, m_path);
  write(std::span<const Trailer>(&trailer, 1));
  m_file.close();
  check();
  std::filesystem::rename(m_partial, m_path);
}

bool Library::isIntact(const std::filesystem::path& path) {
  const Trailer trailer = readTrailer(path);
  return std::ranges::equal(trailer.format, Trailer().format) &&
         std::filesystem::file_size(path) == trailer.indexOffset + trailer.entries * sizeof(Entry) + sizeof trailer &&
         trailer.checksum == checksum(path, trailer, path);
}

Library::Library(const std::filesystem::path& path) : m_region(mapFile(path)) {
  const Trailer trailer = readTrailer(path);
  const auto* index =
      reinterpret_cast<const Entry*>(static_cast<const char*>(m_region.get_address()) + trailer.indexOffset);
  for (const Entry& entry : std::span(index, trailer.entries)) {
    std::span<const Entry>& group = m_nodes[entry.node];
    group = {&entry - group.size(), group.size() + 1};
  }
}

SubShower Library::read(const Entry& entry) const {
  const char* start = static_cast<const char*>(m_region.get_address()) + entry.offset;
  const auto* segments = reinterpret_cast<const SubShower::Segment*>(start);
  const auto* waypoints = reinterpret_cast<const SubShower::Waypoint*>(segments + entry.segments);
  const auto* particles = reinterpret_cast<const SubShower::Particle*>(waypoints + entry.waypoints);
  return {{waypoints, entry.waypoints}, {particles, entry.particles}, {segments, entry.segments}, entry.extent};
}

} // namespace calograin
