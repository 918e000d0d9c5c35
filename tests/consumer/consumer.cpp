// Reads {"model", "sources", "allow", "events", "primaries"} as JSON, runs the events on several threads that share one
// estimator, and prints [energy, uncertainty, out of range, x, y, z] for each. With "design" in place of "model" it
// prints the merged hits, and with "models" it takes the events for clusters of the particles in "pdg". With "print"
// it only prints that variable of its environment. With "find" it prints all findings of the "models", for
// whole events or, if there is a "pdg", for clusters.

#include <calograin/Calibrator.h>
#include <calograin/Design.h>
#include <calograin/Estimator.h>

#include <nlohmann/json.hpp>

#include <cstdlib>
#include <future>
#include <iostream>

using nlohmann::json;
using Event = std::vector<std::vector<calograin::Hit>>;

namespace {

json estimate(const calograin::Estimator& estimator, const Event& event) {
  const auto [energy, uncertainty, outOfRange] = estimator(event);
  const auto [x, y, z] = estimator.measure(event).centre;
  return {energy, uncertainty, outOfRange, x, y, z};
}

/// Under the names of a cluster's members.
json describe(const calograin::Findings& findings) {
  json members = {{"flagged", json::object()}};
  if (const auto& estimate = findings.energy) {
    members.update({{"energy", estimate->energy}, {"energyError", estimate->uncertainty}});
    members["flagged"]["energy"] = estimate->outOfRange;
  }
  if (findings.position) {
    members["position"] = *findings.position;
  }
  if (const auto& axis = findings.axis) {
    members.update({{"iTheta", axis->theta()}, {"iPhi", axis->phi()}});
    members.update({{"positionError", axis->positionCovariance()}, {"directionError", axis->directionCovariance()}});
    members["flagged"]["axis"] = axis->outOfRange;
  }
  if (const auto& identity = findings.identity) {
    members["probabilities"] = identity->probabilities;
    members["flagged"]["identity"] = identity->outOfRange;
  }
  return members;
}

void check(const calograin::Estimator& estimator, const json& events) {
  for (const json& event : events) {
    std::vector<calograin::Primary> primaries;
    for (const json& primary : event) {
      primaries.push_back({primary[0], primary[1], primary[2]});
    }
    estimator.check(primaries);
  }
}

json find(const json& request, const std::vector<calograin::Source>& sources, const std::vector<Event>& events) {
  json found = json::array();
  if (request.contains("pdg")) {
    const calograin::Calibrator calibrator(request["models"], sources, request["allow"]);
    for (const Event& event : events) {
      found.push_back(describe(calibrator.find({request["pdg"][found.size()].get<int>(), event, {}})));
    }
    return {{"classes", calibrator.classes()}, {"found", found}};
  }
  const auto estimator = calograin::Estimator::together(request["models"], sources, 1, request["allow"]);
  check(estimator, request["primaries"]);
  for (const Event& event : events) {
    found.push_back(describe(estimator.find(event)));
  }
  return {{"classes", estimator.classes()}, {"found", found}};
}

json merge(const calograin::Design& design, const Event& event) {
  const calograin::MergedHits merged = design(event).at(0);
  json rows = json::array();
  for (const calograin::Hit& hit : merged.hits) {
    rows.push_back({hit.cellID, hit.energy, hit.x, hit.y, hit.z});
  }
  return {{"hits", rows}, {"targets", merged.targets}};
}

json answer(const json& request, const std::vector<calograin::Source>& sources, const std::vector<Event>& events) {
  const calograin::Allowed allowed = request["allow"];
  json results = json::array();
  if (request.contains("find")) {
    return find(request, sources, events);
  }
  if (request.contains("design")) {
    const calograin::Design design(request["design"], sources, allowed);
    for (const Event& event : events) {
      results.push_back(merge(design, event));
    }
    return results;
  }
  if (request.contains("models")) {
    const calograin::Calibrator calibrator(request["models"], sources, allowed);
    for (const Event& event : events) {
      const auto found = calibrator({request["pdg"][results.size()].get<int>(), event, {}});
      results.push_back(found ? json(found->energy) : json());
    }
    return results;
  }
  const calograin::Estimator estimator(request["model"], sources, 1, allowed);
  check(estimator, request["primaries"]);
  std::vector<std::future<json>> futures;
  for (const Event& event : events) {
    futures.push_back(std::async(std::launch::async, [&] { return estimate(estimator, event); }));
  }
  for (auto& future : futures) {
    results.push_back(future.get());
  }
  return results;
}

} // namespace

int main() {
  const json request = json::parse(std::cin);
  if (request.contains("print")) {
    const char* value = std::getenv(request["print"].get<std::string>().c_str());
    std::cout << (value != nullptr ? value : "");
    return 0;
  }
  std::vector<calograin::Source> sources;
  for (const json& each : request["sources"]) {
    sources.push_back({each["name"], each["encoding"], each["provenance"], each["geometry"], each["merged"]});
  }
  std::vector<Event> events;
  for (const json& collections : request["events"]) {
    Event& event = events.emplace_back();
    for (const json& hits : collections) {
      auto& list = event.emplace_back();
      for (const json& hit : hits) {
        list.push_back({hit[0], hit[1], hit[2], hit[3], hit[4]});
      }
    }
  }
  try {
    std::cout << answer(request, sources, events);
  } catch (const std::runtime_error& error) {
    std::cerr << error.what();
    return 1;
  }
}
