#include "simulation/Scorer.h"

#include <Randomize.hh>

namespace calograin {

Scorer::Scorer(const Survey& survey, const Patterns& patterns, Backlog& backlog)
    : m_survey(survey), m_patterns(patterns), m_cut(backlog, survey.lone()),
      m_sensors(survey.stacks().begin(), survey.stacks().end()) {
  makesHits = true;
}

void Scorer::deposit(const Deposit& deposit, Place place, int) {
  const Stack& stack = *place.stack;
  m_sensors[m_survey.indexOf(stack)].share(stack[place.slab].sensor, stack.toLocal().TransformPoint(deposit.from),
                                           stack.toLocal().TransformPoint(deposit.to), deposit.energy, deposit.time);
}

bool Scorer::takeOver(const Offer& offer) {
  const std::optional<Match> match = Match::choose(offer, m_patterns);
  const auto entries = match ? library->entries(match->node.key()) : std::span<const Library::Entry>();
  if (entries.empty()) {
    return false;
  }
  const auto& entry = entries[static_cast<std::size_t>(G4UniformRand() * entries.size()) % entries.size()];
  replay(library->read(entry), offer, *match);
  return true;
}

void Scorer::replay(const SubShower& shower, const Offer& offer, const Match& match) {
  m_cut.apply(shower, offer, match);
  const Stack& stack = *offer.place.stack;
  const Section& section = offer.section();
  Sensors& sensors = m_sensors[m_survey.indexOf(stack)];
  const int firstSensor = stack.sensorsBefore(offer.layerBehind());
  for (const SubShower::Segment& segment : shower.segments) {
    if (!m_cut.reaches(segment.waypoint)) {
      continue;
    }
    const G4ThreeVector from = match.place(segment.from);
    const G4ThreeVector to = match.place(segment.to);
    const double energy = match.scale * segment.energy;
    if (section.homogeneous) {
      sensors.shareInBlock(section, from, to, energy, offer.time + segment.time);
    } else {
      sensors.share(firstSensor + segment.sensor, from, to, energy, offer.time + segment.time);
    }
  }
}

} // namespace calograin
