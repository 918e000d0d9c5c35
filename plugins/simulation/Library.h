#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <unordered_map>
#include <vector>

#include <boost/interprocess/mapped_region.hpp>

namespace calograin {

/// What one particle did in an unbounded stack, relative to its start.
struct SubShower {
  /// A point on the way to some deposits. If it is outside the real section, they never happen.
  struct Waypoint {
    float position[3];
    /// An earlier waypoint. Waypoint 0 is the start.
    std::uint32_t previous;
  };

  /// The particle at a waypoint, from which it can be resumed.
  struct Particle {
    float direction[3];
    float energy;
    float time;
    /// The length of the straight flight that ends there. It is zero for a charged particle.
    float flight;
    std::int32_t code;
  };

  /// The cylinder about z that holds all waypoints.
  struct Extent {
    float radius;
    float zLow;
    float zHigh;
  };

  struct Segment {
    float from[3];
    float to[3];
    float energy;
    float time;
    std::uint32_t waypoint;
    std::int32_t sensor;
  };

  std::span<const Waypoint> waypoints;
  /// One for each waypoint, or none.
  std::span<const Particle> particles;
  std::span<const Segment> segments;
  Extent extent;
};

/// A file of sub-showers, grouped by the node that they started from. It is a cache, in this machine's byte order:
/// the sub-showers, their index, and a trailer with a checksum. It is mapped, so jobs on one machine share its memory.
class Library {
public:
  struct Entry {
    std::uint64_t node;
    std::uint64_t offset;
    std::uint32_t waypoints;
    std::uint32_t particles;
    std::uint32_t segments;
    SubShower::Extent extent;
  };

  /// Streams sub-showers to a file, which gets its name only once it is complete.
  class Builder {
  public:
    explicit Builder(std::filesystem::path path);
    void add(std::uint64_t node, const SubShower& shower);
    std::uint64_t bytes() const { return m_bytes; }
    void finish();

  private:
    template <class T>
    void write(std::span<const T> items);
    void check() const;

    std::filesystem::path m_path;
    std::filesystem::path m_partial;
    std::ofstream m_file;
    std::vector<Entry> m_index;
    std::uint64_t m_bytes = 0;
  };

  /// False for a file that is missing, or that is not byte for byte what was built under this name.
  static bool isIntact(const std::filesystem::path& path);

  explicit Library(const std::filesystem::path& path);

  std::span<const Entry> entries(std::uint64_t node) const {
    const auto found = m_nodes.find(node);
    return found == m_nodes.end() ? std::span<const Entry>() : found->second;
  }

  SubShower read(const Entry& entry) const;

private:
  boost::interprocess::mapped_region m_region;
  std::unordered_map<std::uint64_t, std::span<const Entry>> m_nodes;
};

} // namespace calograin
