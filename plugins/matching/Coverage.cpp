#include "matching/Coverage.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <format>
#include <numeric>
#include <regex>

using nlohmann::json;

namespace calograin {
namespace {

  /// A tilt of this many radians lengthens the path through a layer by 0.5%.
  constexpr double angleMargin = 0.1;
  /// About a shower's radius. The leakage through a calorimeter's side changes little over less than that.
  constexpr double impactMarginMm = 25;
  /// The share of a cluster that its model may miss. Both hits and energy count, since calorimeters differ in scale.
  constexpr double mostOutside = 0.02;
  /// Showers at the ends of the training range are read beyond them, by a few times the resolution.
  constexpr double energyMargin = 1.25;

  enum class Kind { unknown, photon, electron, muon, hadron };

  Kind kindOf(int pdg) {
    // Mesons, baryons and nuclei have codes above 100.
    switch (const int code = std::abs(pdg)) {
    case 22:
    case 111:
      return Kind::photon;
    case 11:
      return Kind::electron;
    case 13:
      return Kind::muon;
    default:
      return code > 100 ? Kind::hadron : Kind::unknown;
    }
  }

  double length(const std::array<double, 3>& vector) { return std::hypot(vector[0], vector[1], vector[2]); }

  std::string inWords(const std::array<double, 3>& vector) {
    return std::format("({:.3g}, {:.3g}, {:.3g})", vector[0], vector[1], vector[2]);
  }

  bool inside(const std::array<double, 3>& point, const std::array<std::array<double, 3>, 2>& box, double margin) {
    const auto within = [&](int k) { return point[k] >= box[0][k] - margin && point[k] <= box[1][k] + margin; };
    return within(0) && within(1) && within(2);
  }

} // namespace

ModelName ModelName::parse(const std::string& text) {
  static const std::regex withParticles(R"((.+):(-?[1-9]\d{0,9}(,-?[1-9]\d{0,9})*))");
  std::smatch match;
  if (!std::regex_match(text, match, withParticles)) {
    return {text, {}};
  }
  return {match[1], json::parse("[" + match.str(2) + "]")};
}

Coverage::Coverage(const json& card, const ModelName& name, std::vector<std::size_t> collections)
    : m_purpose(Purpose::of(card, name.file)),
      m_pdg(name.pdg.empty() ? card.at("pdg").get<std::vector<int>>() : name.pdg), m_stated(!name.pdg.empty()),
      m_collections(std::move(collections)) {
  const json beam = card.value("beam", json());
  if (beam.contains("direction")) {
    m_direction = beam["direction"].get<Box>();
    m_absCosTheta = beam.at("abs_cos_theta");
  }
  if (beam.contains("impact_mm")) {
    m_impact = beam["impact_mm"].get<Box>();
    m_vertex = beam.at("vertex_mm");
  }

  m_limits.trainedGev = card.value("sum_range_gev", card.at("energy_range_gev"));
  m_limits.usableGev = {m_limits.trainedGev[0] / energyMargin, m_limits.trainedGev[1] * energyMargin};
  m_limits.direction = m_direction.value_or(Box{{{-1, -1, -1}, {1, 1, 1}}});
  for (int k = 0; k < 3; ++k) {
    m_limits.direction[0][k] -= angleMargin;
    m_limits.direction[1][k] += angleMargin;
  }
}

std::string Coverage::subject() const {
  return m_purpose.task == Task::energy ? "The model" : std::format("The {} model", nameOf(m_purpose.task));
}

bool Coverage::serves(int pdg) const { return std::ranges::find(m_pdg, pdg) != m_pdg.end(); }

/// Reconstruction cannot tell hadrons apart, and calls every neutral one a neutron. Particles that a user has stated
/// stand only for themselves.
bool Coverage::servesKindOf(int pdg) const {
  const Kind kind = kindOf(pdg);
  return serves(pdg) || (!m_stated && kind != Kind::unknown && std::ranges::find(m_pdg, kind, kindOf) != m_pdg.end());
}

std::vector<Mismatch> Coverage::checkEvent(std::span<const Primary> primaries) const {
  std::vector<Mismatch> found;
  if (primaries.size() > 1) {
    found.push_back({check::particle, std::format("{} takes the shower of one particle, and an event has {} "
                                                  "primaries. Cluster the hits first.",
                                                  subject(), primaries.size())});
  }
  if (primaries.size() != 1) {
    return found;
  }
  if (!serves(primaries[0].pdg)) {
    found.push_back({check::particle, std::format("{} is for the PDG codes {}, and an event's primary has {}. "
                                                  "Use a model trained on that particle.",
                                                  subject(), json(m_pdg).dump(), primaries[0].pdg)});
  }
  if (const std::optional<Mismatch> beam = checkBeam(primaries[0])) {
    found.push_back(*beam);
  }
  return found;
}

std::optional<Mismatch> Coverage::checkBeam(const Primary& primary) const {
  const double momentum = length(primary.momentum);
  if (momentum == 0) {
    return std::nullopt;
  }
  Point direction, impact;
  std::ranges::transform(primary.momentum, direction.begin(), [&](double part) { return part / momentum; });
  const double along = std::inner_product(direction.begin(), direction.end(), primary.vertex.begin(), 0.0);
  for (int k = 0; k < 3; ++k) {
    impact[k] = primary.vertex[k] - along * direction[k];
  }
  const auto outside = [this](const char* what, const Box& trained, const Point& given) {
    return Mismatch{check::beam,
                    std::format("{} was trained on {} from {} to {}, and a primary has {}. Use a "
                                "model whose beam covers it.",
                                subject(), what, inWords(trained[0]), inWords(trained[1]), inWords(given))};
  };
  if (m_direction && !(inside(direction, *m_direction, angleMargin) && coversPolarAngle(direction[2], angleMargin))) {
    return outside("directions", *m_direction, direction);
  }
  if (m_impact && !inside(impact, *m_impact, impactMarginMm)) {
    return outside("beam positions in mm", *m_impact, impact);
  }
  return std::nullopt;
}

/// The range of |cos(theta)| leaves out the barrel between two endcaps.
bool Coverage::coversPolarAngle(double cosTheta, double margin) const {
  const auto angle = [](double cosine) { return std::acos(std::clamp(cosine, -1.0, 1.0)); };
  const auto between = [&](double cosine, double lowest, double highest) {
    return angle(cosine) >= angle(highest) - margin && angle(cosine) <= angle(lowest) + margin;
  };
  return between(cosTheta, (*m_direction)[0][2], (*m_direction)[1][2]) &&
         between(std::abs(cosTheta), m_absCosTheta[0], m_absCosTheta[1]);
}

bool Coverage::holdsHitsOf(const ClusterSummary& cluster) const {
  const auto held = [&](const std::vector<double>& parts) {
    double inside = 0;
    for (const std::size_t collection : m_collections) {
      inside += parts.at(collection);
    }
    return inside > 0 && inside >= (1 - mostOutside) * std::reduce(parts.begin(), parts.end());
  };
  return held(cluster.hits) && held(cluster.energy);
}

/// Only the polar angle counts, since a solenoid turns charged particles in azimuth.
bool Coverage::facesCluster(const ClusterSummary& cluster) const {
  if (!m_impact || length(cluster.centre) == 0) {
    return true;
  }
  Point path, spread;
  for (int k = 0; k < 3; ++k) {
    path[k] = cluster.centre[k] - m_vertex[k];
    spread[k] = ((*m_impact)[1][k] - (*m_impact)[0][k]) / 2;
  }
  const double margin = angleMargin + std::atan2(length(spread) + impactMarginMm, length(path));
  return coversPolarAngle(path[2] / length(path), margin);
}

std::optional<std::size_t> choose(std::span<const Coverage> models, Task task, const ClusterSummary& cluster,
                                  const Allowed& allowed) {
  const auto first = [&](const auto& suitsParticle) -> std::optional<std::size_t> {
    const auto found = std::ranges::find_if(models, [&](const Coverage& model) {
      return model.m_purpose.task == task && suitsParticle(model) && model.holdsHitsOf(cluster) &&
             (allows(allowed, check::beam) || model.facesCluster(cluster));
    });
    return found == models.end() ? std::nullopt : std::optional(found - models.begin());
  };
  const auto any = [](const Coverage&) { return true; };
  if (!cluster.pdg) {
    return first(any);
  }
  const int pdg = *cluster.pdg;
  if (const auto exact = first([&](const Coverage& model) { return model.serves(pdg); })) {
    return exact;
  }
  if (const auto alike = first([&](const Coverage& model) { return model.servesKindOf(pdg); })) {
    return alike;
  }
  return allows(allowed, check::particle) ? first(any) : std::nullopt;
}

std::optional<Mismatch> checkKinds(std::span<const Coverage> models, std::span<const Primary> primaries) {
  const std::string remedy = "Name the reconstructed particles, which say what each cluster is.";
  for (const Coverage& model : models) {
    const auto isServed = [&](int pdg) { return model.servesKindOf(pdg); };
    const auto taskOf = [](const Coverage& each) { return each.m_purpose.task; };
    const Coverage& firstOfTask = *std::ranges::find(models, taskOf(model), taskOf);
    // An identity model has several kinds by design, so the models of different tasks need only have one in common.
    const auto sharesAKind = [&](const Coverage& other) { return std::ranges::any_of(other.m_pdg, isServed); };
    if (!std::ranges::all_of(firstOfTask.m_pdg, isServed) || !std::ranges::all_of(models, sharesAKind)) {
      return Mismatch{check::particle, "The models are for different kinds of particle. " + remedy};
    }
  }
  for (const Coverage& model : models) {
    for (const Primary& primary : primaries) {
      if (!model.servesKindOf(primary.pdg)) {
        return Mismatch{check::particle, std::format("A model is for the PDG codes {}, and a primary has {}. {}",
                                                     json(model.m_pdg).dump(), primary.pdg, remedy)};
      }
    }
  }
  return std::nullopt;
}

Tasks tasksOf(std::span<const Coverage> models) {
  std::vector<Purpose> purposes;
  std::ranges::transform(models, std::back_inserter(purposes), &Coverage::purpose);
  return Tasks(std::move(purposes));
}

} // namespace calograin
