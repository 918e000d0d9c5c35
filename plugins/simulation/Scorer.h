#pragma once

#include "simulation/Cut.h"
#include "simulation/Sensors.h"

namespace calograin {

/// Turns a shower into hits. Given a library, it replays the particles that are offered.
class Scorer : public Sink {
public:
  Scorer(const Survey& survey, const Patterns& patterns, Backlog& backlog);

  void deposit(const Deposit& deposit, Place place, int) override;
  bool takeOver(const Offer& offer) override;

  std::unique_ptr<Library> library;

private:
  void replay(const SubShower& shower, const Offer& offer, const Match& match);

  const Survey& m_survey;
  const Patterns& m_patterns;
  Cut m_cut;
  /// By stack.
  std::vector<Sensors> m_sensors;
};

} // namespace calograin
