#pragma once

#include "simulation/TimeBins.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace calograin {

/// One event's energy per cell, primary and time bin, in Geant4's units.
class HitMap {
public:
  struct Hit {
    std::uint64_t cellID;
    double energy;
    /// The sum of energy times time.
    double weightedTime;
    /// The primary and the time bin, as one number.
    int bin;
    std::array<float, 3> position;

    double meanTime() const { return weightedTime / energy; }
  };

  void setTimeBins(TimeBins bins) { m_timeBins = std::move(bins); }

  /// Names the primary that the next deposits come from.
  void setPrimary(int primary) { m_firstBin = primary * m_timeBins.count(); }
  int primaryOf(const Hit& hit) const { return hit.bin / m_timeBins.count(); }

  /// Adds a deposit. `position` gives the cell's centre, and is called only for a new hit.
  template <class Position>
  void add(std::uint64_t cellID, double energy, double time, Position&& position) {
    const int bin = m_firstBin + m_timeBins.of(time);
    std::uint32_t& slot = find(cellID, bin);
    if (slot != 0) {
      m_hits[slot - 1].energy += energy;
      m_hits[slot - 1].weightedTime += energy * time;
      return;
    }
    m_hits.push_back({cellID, energy, energy * time, bin, position()});
    slot = static_cast<std::uint32_t>(m_hits.size());
    if (4 * m_hits.size() > m_slots.size()) {
      m_slots.assign(2 * m_slots.size(), 0);
      for (std::uint32_t count = 0; const Hit& hit : m_hits) {
        find(hit.cellID, hit.bin) = ++count;
      }
    }
  }

  /// The hits by cell, primary and time, an order that compresses well. Nothing may be added until clear().
  std::span<const Hit> sorted() {
    std::ranges::sort(
        m_hits, [](const Hit& a, const Hit& b) { return a.cellID != b.cellID ? a.cellID < b.cellID : a.bin < b.bin; });
    return m_hits;
  }

  void clear() {
    m_slots.assign(std::bit_ceil(4 * m_hits.size() + 1024), 0);
    m_hits.clear();
  }

private:
  std::uint32_t& find(std::uint64_t cellID, int bin) {
    const std::size_t mask = m_slots.size() - 1;
    const std::uint64_t hash = ((cellID ^ (cellID >> 29)) + (std::uint64_t(bin) << 24)) * 0x9e3779b97f4a7c15ULL;
    for (std::size_t at = hash >> std::countl_zero(mask);; at = (at + 1) & mask) {
      std::uint32_t& slot = m_slots[at];
      if (slot == 0 || (m_hits[slot - 1].cellID == cellID && m_hits[slot - 1].bin == bin)) {
        return slot;
      }
    }
  }

  TimeBins m_timeBins;
  int m_firstBin = 0;
  std::vector<Hit> m_hits;
  /// An open-addressing table of positions in m_hits, from 1. std::unordered_map would double a library event's cost.
  std::vector<std::uint32_t> m_slots = std::vector<std::uint32_t>(1024);
};

} // namespace calograin
