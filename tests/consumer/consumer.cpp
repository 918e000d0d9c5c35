// Reads {"model", "sources", "events"} as JSON, runs the events on several threads that share one estimator, and
// prints [energy, uncertainty, out of range] for each.

#include <calograin/Estimator.h>

#include <nlohmann/json.hpp>

#include <future>
#include <iostream>

int main() {
  const auto request = nlohmann::json::parse(std::cin);
  try {
    std::vector<calograin::Source> sources;
    for (const auto& each : request["sources"]) {
      sources.push_back({each["name"], each["encoding"], each["provenance"], each["geometry"], each["merged"]});
    }
    const calograin::Estimator estimator(request["model"], sources);

    std::vector<std::future<calograin::Estimate>> estimates;
    for (const auto& event : request["events"]) {
      std::vector<std::vector<calograin::Hit>> collections;
      for (const auto& hits : event) {
        auto& list = collections.emplace_back();
        for (const auto& hit : hits) {
          list.push_back({hit[0], hit[1], hit[2], hit[3], hit[4]});
        }
      }
      estimates.push_back(std::async(std::launch::async, [&estimator, collections] { return estimator(collections); }));
    }
    nlohmann::json results;
    for (auto& future : estimates) {
      const calograin::Estimate estimate = future.get();
      results.push_back({estimate.energy, estimate.uncertainty, estimate.outOfRange});
    }
    std::cout << results;
  } catch (const std::runtime_error& error) {
    std::cerr << error.what();
    return 1;
  }
}
