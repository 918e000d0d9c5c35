#pragma once

#include "simulation/HitMap.h"
#include "simulation/Stack.h"

namespace calograin {

class SharedStepAction;

/// The cells of a stack's sensors. Points are in the stack's frame.
///
/// For a Cartesian grid it does what SharedStepAction does, in closed form and with no look-up of volumes. Any other
/// segmentation goes through that action.
class Sensors {
public:
  explicit Sensors(const Stack& stack);

  /// Shares energy between the cells on a line, by path length. What lies outside the sensor is lost.
  void share(int index, const G4ThreeVector& from, const G4ThreeVector& to, double energy, double time) {
    if (index < 0 || index >= std::ssize(m_sensors) || !(energy > 0)) {
      return;
    }
    const Sensor& sensor = m_sensors[index];
    if (!sensor.gridded) {
      shareBySegmentation(sensor, from, to, energy, time);
      return;
    }
    const Point start = sensor.point(from);
    const Point end = sensor.point(to);
    if (const Cell cell = cellAt(start); cell == cellAt(end)) {
      add(sensor, cell, start, energy, time);
    } else {
      shareAcrossCells(sensor, start, end, energy, time);
    }
  }

  /// The same for a line that may cross from sensor to sensor of a homogeneous section.
  void shareInBlock(const Section& section, const G4ThreeVector& from, const G4ThreeVector& to, double energy,
                    double time);

private:
  /// In units of cells, along x and y. Its floor is the cell.
  using Point = std::array<double, 2>;
  using Cell = std::array<long, 2>;

  struct Axis {
    double zero;
    double perLength;
    /// The sensor's edges, in cells.
    double low;
    double high;
    /// From one cell's centre to the next, in the world.
    G4ThreeVector pitch;
    unsigned shift;
    std::uint64_t mask;

    std::uint64_t encode(long cell) const { return (static_cast<std::uint64_t>(cell) << shift) & mask; }
  };

  struct Sensor {
    Point point(const G4ThreeVector& position) const {
      return {axes[0].zero + position.x() * axes[0].perLength, axes[1].zero + position.y() * axes[1].perLength};
    }

    int slab;
    std::uint64_t volumeID;
    /// One for each collection of its readout.
    std::span<SharedStepAction* const> actions;
    /// The rest is set only then.
    bool gridded = false;
    HitMap* hits = nullptr;
    std::array<Axis, 2> axes{};
    G4ThreeVector centreOfCellZero;
  };

  static Cell cellAt(const Point& point) {
    // std::floor is a library call on the baseline x86-64 that conda-forge builds for.
    const auto floor = [](double x) { return static_cast<long>(x) - (x < static_cast<double>(static_cast<long>(x))); };
    return {floor(point[0]), floor(point[1])};
  }

  void add(const Sensor& sensor, const Cell& cell, const Point& at, double energy, double time) {
    const auto& [x, y] = sensor.axes;
    if (!(at[0] > x.low && at[0] < x.high && at[1] > y.low && at[1] < y.high && energy > 0)) {
      return;
    }
    sensor.hits->add(sensor.volumeID | x.encode(cell[0]) | y.encode(cell[1]), energy, time, [&] {
      const G4ThreeVector centre = sensor.centreOfCellZero + double(cell[0]) * x.pitch + double(cell[1]) * y.pitch;
      return std::array{float(centre.x()), float(centre.y()), float(centre.z())};
    });
  }

  void fitGrid(Sensor& sensor);
  void shareAcrossCells(const Sensor& sensor, const Point& from, const Point& to, double energy, double time);
  void shareBySegmentation(const Sensor& sensor, const G4ThreeVector& from, const G4ThreeVector& to, double energy,
                           double time);

  const Stack& m_stack;
  std::vector<Sensor> m_sensors;
};

} // namespace calograin
