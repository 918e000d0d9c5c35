#pragma once

#include "matching/Encoding.h"
#include "matching/Mismatch.h"

#include <nlohmann/json_fwd.hpp>

namespace calograin {

/// Whether hits lie where the model's calorimeter has their cells. This needs no metadata of the hits.
class Placement {
public:
  /// Another calorimeter misplaces all hits alike, so this many of a shower are enough to look at.
  static constexpr std::size_t hitsChecked = 32;

  /// `expected` is an item of a card's "collections". `fine` says that the hits have the cells of its geometry.
  Placement(const nlohmann::json& expected, const Fields& fields, bool fine);

  /// If most of the hits are misplaced, how one of them is.
  std::optional<std::string> fault(std::span<const Hit> hits) const;

private:
  using Point = std::array<double, 3>;

  /// Cell i is centred on offset + i * pitch.
  struct Axis {
    Field field;
    double pitch;
    double offset;
  };

  struct Sensor {
    Point origin;
    /// One for each axis.
    std::vector<Point> directions;
  };

  void readSensors(const nlohmann::json& placement, const Fields& fields);
  void readOutline(const nlohmann::json& expected, const Fields& fields);
  bool holds(const Sensor& sensor, const Hit& hit) const;
  std::optional<std::string> faultInPlaces(std::span<const Hit> hits) const;
  std::optional<std::string> faultInDistances(std::span<const Hit> hits) const;

  bool m_fine;
  std::vector<Axis> m_axes;
  /// The bits of a cell ID that number its sensor.
  std::uint64_t m_sensorMask = 0;
  /// By those bits. A card of release 0.1 has none, and gives only the pitches.
  std::multimap<std::uint64_t, Sensor> m_sensors;
};

} // namespace calograin
