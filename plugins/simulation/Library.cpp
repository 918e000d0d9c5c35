#include "simulation/Library.h"

#include <boost/interprocess/file_mapping.hpp>

#include <algorithm>
#include <cstring>

namespace calograin {
namespace {

  struct Trailer {
    std::uint64_t indexOffset = 0;
    std::uint64_t entries = 0;
    char format[16] = "calograin-lib-1";
  };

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
                     static_cast<std::uint32_t>(shower.segments.size())});
  write(shower.waypoints);
  write(shower.segments);
}

void Library::Builder::finish() {
  std::ranges::stable_sort(m_index, {}, &Entry::node);
  const Trailer trailer{m_bytes, m_index.size()};
  write<Entry>(m_index);
  write(std::span(&trailer, 1));
  m_file.close();
  check();
  std::filesystem::rename(m_partial, m_path);
}

bool Library::isComplete(const std::filesystem::path& path) {
  const Trailer trailer = readTrailer(path);
  return std::ranges::equal(trailer.format, Trailer().format) &&
         std::filesystem::file_size(path) == trailer.indexOffset + trailer.entries * sizeof(Entry) + sizeof trailer;
}

Library::Library(const std::filesystem::path& path)
    : m_region(boost::interprocess::file_mapping(path.c_str(), boost::interprocess::read_only),
               boost::interprocess::read_only) {
  const Trailer trailer = readTrailer(path);
  const auto* index =
      reinterpret_cast<const Entry*>(static_cast<const char*>(m_region.get_address()) + trailer.indexOffset);
  for (const Entry& entry : std::span(index, trailer.entries)) {
    std::span<const Entry>& group = m_nodes[entry.node];
    group = {&entry - group.size(), group.size() + 1};
  }
}

SubShower Library::read(const Entry& entry) const {
  const auto* waypoints =
      reinterpret_cast<const SubShower::Waypoint*>(static_cast<const char*>(m_region.get_address()) + entry.offset);
  return {{waypoints, entry.waypoints},
          {reinterpret_cast<const SubShower::Segment*>(waypoints + entry.waypoints), entry.segments}};
}

} // namespace calograin
