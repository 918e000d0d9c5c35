#pragma once

#include "geometry/Grid.h"
#include "simulation/HitMap.h"
#include "simulation/Slabs.h"

#include <DD4hep/Readout.h>

namespace calograin {

struct StackLayout;

/// A stack's cells. It does what SharedStepAction does, in closed form and with no look-up of volumes.
class CellGrid {
public:
  /// A point in units of cells: along x, along y, and by sensor. Its floor is the cell.
  using Point = std::array<double, 3>;

  CellGrid(const StackLayout& layout, dd4hep::Readout readout, HitMap& hits);

  Point point(const G4ThreeVector& position, double sensor) const {
    return {m_axes[0].zero + position.x() * m_axes[0].perLength, m_axes[1].zero + position.y() * m_axes[1].perLength,
            sensor};
  }

  /// Shares energy between the cells on a line, by path length. What lies outside the stack is lost.
  void share(const Point& from, const Point& to, double energy, double time) {
    const Cell cell = cellAt(from);
    if (cell == cellAt(to)) {
      add(cell, from, energy, time);
    } else {
      shareAcrossCells(from, to, energy, time);
    }
  }

private:
  using Cell = std::array<long, 3>;

  struct Axis {
    GridAxis grid;
    double zero, perLength, low, high;
    unsigned shift;
    std::uint64_t mask;
  };

  struct Sensor {
    std::uint64_t volumeID;
    float z;
  };

  static Cell cellAt(const Point& point) {
    // std::floor is a library call on the baseline x86-64 that conda-forge builds for.
    const auto floor = [](double x) { return static_cast<long>(x) - (x < static_cast<double>(static_cast<long>(x))); };
    return {floor(point[0]), floor(point[1]), floor(point[2])};
  }

  void add(const Cell& cell, const Point& at, double energy, double time) {
    const auto& [x, y] = m_axes;
    if (!(at[0] > x.low && at[0] < x.high && at[1] > y.low && at[1] < y.high && cell[2] >= 0 &&
          cell[2] < static_cast<long>(m_sensors.size()) && energy > 0)) {
      return;
    }
    const Sensor& sensor = m_sensors[cell[2]];
    const std::uint64_t cellID = sensor.volumeID | ((static_cast<std::uint64_t>(cell[0]) << x.shift) & x.mask) |
                                 ((static_cast<std::uint64_t>(cell[1]) << y.shift) & y.mask);
    m_hits.add(cellID, energy, time, [&] {
      return std::array{float(x.grid.offset + cell[0] * x.grid.pitch), float(y.grid.offset + cell[1] * y.grid.pitch),
                        sensor.z};
    });
  }

  void shareAcrossCells(const Point& from, const Point& to, double energy, double time);

  std::array<Axis, 2> m_axes;
  std::vector<Sensor> m_sensors;
  HitMap& m_hits;
};

} // namespace calograin
