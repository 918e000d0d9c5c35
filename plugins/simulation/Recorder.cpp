#include "simulation/Recorder.h"

#include <Randomize.hh>

namespace calograin {
namespace {

  /// A waypoint on a plane is moved this far past it, so that rounding cannot put it on the wrong side.
  constexpr double pastPlane = 1e-3 * CLHEP::mm;

  void store(const G4ThreeVector& vector, float (&stored)[3]) {
    for (const int axis : {0, 1, 2}) {
      stored[axis] = static_cast<float>(vector[axis]);
    }
  }

} // namespace

Recorder::Recorder(Tracker& tracker, const Patterns& patterns) : m_tracker(tracker), m_patterns(patterns) {
  followsWays = true;
}

SubShower Recorder::record(const Node& node) {
  const Pattern& pattern = m_patterns.all()[node.pattern];
  if (!m_extended.contains(node.pattern)) {
    m_extended.emplace(node.pattern, pattern.extended());
  }
  Stack& stack = m_extended.at(node.pattern);
  stack.setField(node.field(pattern));
  m_stack = &stack;

  const int behind = pattern.section->periodic ? stack.sections().front().layers / 2 : node.layer;
  const int slab = stack.firstSlab(behind) - node.backward();
  m_origin = {0, 0, stack.frontOf(behind)};
  if (pattern.section->homogeneous) {
    m_origin.setZ(stack[slab].zLow + G4UniformRand() * stack[slab].thickness());
  }
  m_firstSensor = stack.sensorsBefore(behind);
  m_candidates.assign(1, {{{}, 0}, stack[slab].layer, 0});
  m_waypoints.assign(1, {{}, 0});
  m_particles.assign(m_patterns.resumes(), {});
  m_segments.clear();
  m_extent = {};

  auto* particle = new G4DynamicParticle(node.particle(), node.direction(), node.kineticEnergy());
  m_tracker.backlog().add(new G4Track(particle, 0, m_origin), {&stack, slab});
  m_tracker.run(*this);
  return {m_waypoints, m_particles, m_segments, m_extent};
}

bool Recorder::needsWaypoint(const Candidate& last, const State& state, int slab, double flight) const {
  const bool inNewLayer = slab == Stack::outside || (*m_stack)[slab].layer != last.layer;
  if (!m_patterns.resumes()) {
    return inNewLayer || flight > 0;
  }
  // Heavy ions stop within microns, and have no code that Geant4 would know again.
  if (state.particle->IsGeneralIon()) {
    return false;
  }
  const auto& at = last.waypoint.position;
  const G4ThreeVector leg = state.position - m_origin - G4ThreeVector(at[0], at[1], at[2]);
  return inNewLayer || (m_stack->homogeneous() ? leg.mag() : leg.perp()) > Patterns::longestLeg;
}

int Recorder::pass(int previous, const State& state, int slab, double flight) {
  if (!needsWaypoint(m_candidates[previous], state, slab, flight)) {
    return previous;
  }
  const Stack& stack = *m_stack;
  G4ThreeVector position = state.position;
  Candidate candidate{{{}, static_cast<std::uint32_t>(previous)}, -1, -1};
  if (slab == Stack::outside) {
    position.setZ(position.z() + std::copysign(pastPlane, 2 * position.z() - stack.slabs().back().zHigh));
  } else {
    const double inset = std::min(pastPlane, stack[slab].thickness() / 2);
    position.setZ(std::min(std::max(position.z(), stack[slab].zLow + inset), stack[slab].zHigh - inset));
    candidate.layer = stack[slab].layer;
  }
  store(position - m_origin, candidate.waypoint.position);
  m_candidates.push_back(candidate);
  const auto index = static_cast<int>(m_candidates.size()) - 1;

  // Otherwise a waypoint matters only if it leads to a deposit, which most do not.
  if (m_patterns.resumes()) {
    keep(index);
    m_particles.push_back(
        {{}, float(state.kineticEnergy), float(state.time), float(flight), state.particle->GetPDGEncoding()});
    store(state.direction, m_particles.back().direction);
  }
  return index;
}

std::uint32_t Recorder::keep(std::uint32_t candidate) {
  if (m_candidates[candidate].label < 0) {
    SubShower::Waypoint waypoint = m_candidates[candidate].waypoint;
    waypoint.previous = keep(waypoint.previous);
    m_candidates[candidate].label = static_cast<int>(m_waypoints.size());
    m_waypoints.push_back(waypoint);
    const auto& [x, y, z] = waypoint.position;
    m_extent = {std::max(m_extent.radius, std::hypot(x, y)), std::min(m_extent.zLow, z), std::max(m_extent.zHigh, z)};
  }
  return m_candidates[candidate].label;
}

void Recorder::deposit(const Deposit& deposit, Place place, int waypoint) {
  const int sensor = (*m_stack)[place.slab].sensor - m_firstSensor;
  m_segments.push_back({{}, {}, float(deposit.energy), float(deposit.time), keep(waypoint), sensor});
  store(deposit.from - m_origin, m_segments.back().from);
  store(deposit.to - m_origin, m_segments.back().to);
}

} // namespace calograin
