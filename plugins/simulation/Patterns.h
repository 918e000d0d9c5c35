#pragma once

#include "simulation/Sink.h"
#include "simulation/Survey.h"

#include <optional>
#include <set>

namespace calograin {

/// Layers in a field, as sub-showers are recorded in them. Every section that is like them shares those.
struct Pattern {
  /// The first such section.
  const Stack* stack;
  const Section* section;
  /// The sizes of the field's parts along the normal and across it.
  double fieldAlong;
  double fieldAcross;
  /// The most that any of its sections has.
  int layers;
  double diagonal;

  /// Every place and direction looks the same.
  bool isotropic() const { return section->homogeneous && fieldAlong == 0 && fieldAcross == 0; }

  /// A stack of these layers whose frame is the world's. It is so wide, and if periodic so long, that from its middle
  /// it covers every place where a real section could be.
  Stack extended() const;
};

/// A section that sub-showers can be replayed in.
struct Site {
  int pattern;
  /// A sub-shower holds only inside these sides, and between these depths.
  Convex sides;
  double zLow;
  double zHigh;
  /// All of those faces.
  Convex region;
};

/// The patterns of a detector's stacks.
class Patterns {
public:
  /// A charged particle moves about this far across a stack between two waypoints of its sub-shower.
  static constexpr double longestLeg = 1.5 * CLHEP::mm;

  explicit Patterns(const Survey& survey);

  const std::vector<Pattern>& all() const { return m_patterns; }

  /// Whether a particle that leaves a site can matter. It cannot where the site is all that the world has.
  bool resumes() const { return m_resumes; }

  /// Whether a calorimeter has any site.
  bool serves(const std::string& calorimeter) const { return m_served.contains(calorimeter); }

  /// Null where the offer's section is too thin to have sub-showers.
  const Site* siteOf(const Offer& offer) const {
    const auto& site = m_sites[m_survey.indexOf(*offer.place.stack)][(*offer.place.stack)[offer.place.slab].section];
    return site ? &*site : nullptr;
  }

private:
  Site addSite(const Stack& stack, const Section& section);

  const Survey& m_survey;
  bool m_resumes;
  std::vector<Pattern> m_patterns;
  std::set<std::string> m_served;
  /// By stack and section.
  std::vector<std::vector<std::optional<Site>>> m_sites;
};

} // namespace calograin
