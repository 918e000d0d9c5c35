#include "matching/Placement.h"

#include "matching/Card.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <format>
#include <numeric>
#include <regex>

using nlohmann::json;

namespace calograin {
namespace {

  /// Far above the rounding of a float at 10 m, and below any sensor's thickness.
  constexpr double toleranceMm = 0.05;
  /// Cells twice as large as the model's put their hits this much further apart, and more.
  constexpr double distanceTolerance = 0.4;

  /// Some programs leave a hit's position at zero.
  bool hasPosition(const Hit& hit) { return hit.x != 0 || hit.y != 0 || hit.z != 0; }

} // namespace

Placement::Placement(const json& expected, const Fields& fields, bool fine) : m_fine(fine) {
  if (!expected.contains("placement")) {
    readOutline(expected, fields);
  } else if (const json& placement = expected["placement"]; placement.is_object()) {
    // A sum of sensors has another number than they have, and lies between them.
    if (fine || !placement.at("sums_sensors")) {
      readSensors(placement, fields);
    }
  }
}

void Placement::readSensors(const json& placement, const Fields& fields) {
  for (const json& axis : placement.at("grid")) {
    m_axes.push_back({fields.at(axis.at("field")), axis.at("pitch"), axis.at("offset")});
  }
  std::vector<Field> sensorFields;
  for (const json& name : placement.at("sensor_fields")) {
    m_sensorMask |= sensorFields.emplace_back(fields.at(name)).mask();
  }
  const json& sensors = placement.at("sensors");
  for (std::size_t i = 0; i < sensors.size(); ++i) {
    std::uint64_t id = 0;
    for (std::size_t k = 0; k < sensorFields.size(); ++k) {
      id |= sensorFields[k].encode(sensors[i].at(k));
    }
    m_sensors.emplace(id, Sensor{placement.at("origins").at(i), placement.at("axes").at(i)});
  }
}

void Placement::readOutline(const json& expected, const Fields& fields) {
  static const std::regex cells(R"(in ([0-9.]+) x ([0-9.]+) mm cells)");
  const std::string outline = textAt(expected, "calorimeter");
  const json& roles = expected.at("roles");
  std::smatch pitches;
  if (!m_fine || !std::regex_search(outline, pitches, cells) || roles.at(1).is_null() || roles.at(2).is_null()) {
    return;
  }
  // The first role is the depth, and the other two are the grid's axes.
  for (const int role : {1, 2}) {
    m_axes.push_back({fields.at(roles[role]), json::parse(pitches.str(role)), 0});
  }
  for (const auto& [name, field] : fields) {
    if (name != roles[1].get<std::string>() && name != roles[2].get<std::string>()) {
      m_sensorMask |= field.mask();
    }
  }
}

std::optional<std::string> Placement::fault(std::span<const Hit> hits) const {
  if (m_axes.empty()) {
    return std::nullopt;
  }
  std::vector<Hit> checked;
  checked.reserve(hitsChecked);
  std::ranges::copy_if(hits.first(std::min(hits.size(), hitsChecked)), std::back_inserter(checked), hasPosition);
  return m_sensors.empty() ? faultInDistances(checked) : faultInPlaces(checked);
}

/// A fine hit must be in its cell. A merged one, whose cell is not listed, must be in the plane of its sensor.
bool Placement::holds(const Sensor& sensor, const Hit& hit) const {
  Point rest = {hit.x - sensor.origin[0], hit.y - sensor.origin[1], hit.z - sensor.origin[2]};
  for (std::size_t i = 0; i < m_axes.size(); ++i) {
    const Axis& axis = m_axes[i];
    const Point& direction = sensor.directions[i];
    const double along = std::inner_product(rest.begin(), rest.end(), direction.begin(), 0.0);
    const double centre = axis.offset + axis.pitch * static_cast<double>(axis.field.decode(hit.cellID));
    if (m_fine && std::abs(along - centre) > axis.pitch / 2 + toleranceMm) {
      return false;
    }
    for (int k = 0; k < 3; ++k) {
      rest[k] -= along * direction[k];
    }
  }
  return std::inner_product(rest.begin(), rest.end(), rest.begin(), 0.0) <= toleranceMm * toleranceMm;
}

std::optional<std::string> Placement::faultInPlaces(std::span<const Hit> hits) const {
  std::vector<Hit> misplaced;
  for (const Hit& hit : hits) {
    const auto [first, last] = m_sensors.equal_range(hit.cellID & m_sensorMask);
    if (std::none_of(first, last, [&](const auto& entry) { return holds(entry.second, hit); })) {
      misplaced.push_back(hit);
    }
  }
  if (2 * misplaced.size() <= hits.size()) {
    return std::nullopt;
  }
  const Hit& hit = misplaced.front();
  return std::format("its cell {:#x} is not at ({:.6g}, {:.6g}, {:.6g}) mm", hit.cellID, hit.x, hit.y, hit.z);
}

std::optional<std::string> Placement::faultInDistances(std::span<const Hit> hits) const {
  std::map<std::uint64_t, Hit> firstOfSensor;
  std::size_t pairs = 0, wrong = 0;
  std::string example;
  for (const Hit& hit : hits) {
    const Hit& other = firstOfSensor.try_emplace(hit.cellID & m_sensorMask, hit).first->second;
    const auto along = [&](const Axis& axis) {
      return axis.pitch * static_cast<double>(axis.field.decode(hit.cellID) - axis.field.decode(other.cellID));
    };
    const double expected = std::hypot(along(m_axes[0]), along(m_axes[1]));
    const double found = std::hypot(hit.x - other.x, hit.y - other.y, hit.z - other.z);
    pairs += expected > 0;
    if (expected > 0 && std::abs(found / expected - 1) > distanceTolerance) {
      ++wrong;
      example = std::format("two cells that it has {:.4g} mm apart are {:.4g} mm apart", expected, found);
    }
  }
  return 2 * wrong > pairs ? std::optional(example) : std::nullopt;
}

} // namespace calograin
