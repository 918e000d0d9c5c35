#include "simulation/Stepper.h"

#include <G4ChordFinder.hh>
#include <G4FieldManager.hh>
#include <G4Log.hh>
#include <G4TransportationManager.hh>
#include <Randomize.hh>

namespace calograin {
namespace {

  /// Geant4's surface tolerance, which is also the least safety that it reports after a step.
  constexpr double leastSafety = 1e-9 * CLHEP::mm;
  /// A particle that leaves is moved this far out, so that rounding cannot bring it back.
  constexpr double pastBoundary = 1e-6 * CLHEP::mm;
  /// A particle that starts this near behind a plane is offered as if it were on it.
  constexpr double onPlane = 2e-3 * CLHEP::mm;
  /// In a vacuum nothing else would end the search along a helix that never meets a boundary.
  constexpr double longestHelix = 1 * CLHEP::m;

} // namespace

Stepper::Stepper(Physics& physics) : m_physics(physics) {
  const G4FieldManager& field = *G4TransportationManager::GetTransportationManager()->GetFieldManager();
  if (field.GetChordFinder() != nullptr) {
    m_sagitta = field.GetChordFinder()->GetDeltaChord();
  }
}

bool Stepper::track(const Backlog::Entry& entry, Sink& sink) {
  m_sink = &sink;
  m_track = entry.track;
  m_stack = entry.place.stack;
  m_slab = entry.place.slab;
  m_waypoint = entry.waypoint;
  const auto position = [&] { return m_stack->toLocal().TransformPoint(m_track->GetPosition()); };
  m_flightStart = position();
  const bool isSoft = m_track->GetKineticEnergy() < sink.offerBelow;
  if (isSoft && (inBlock() || isAtStartOfLayer(m_flightStart)) && handOver(m_flightStart, m_track->GetGlobalTime())) {
    m_stack = nullptr;
    return false;
  }

  m_track->SetTouchableHandle((*m_stack)[m_slab].touchable);
  m_physics.start(*m_track, *(*m_stack)[m_slab].couple);
  const bool flies = Physics::fliesFreely(*m_track);
  const auto mayCut = [&](G4UserLimits* limits) { return Physics::mayCut(limits, *m_track); };
  while (m_slab != Stack::outside && Physics::isAlive(*m_track)) {
    m_physics.beginStep();
    m_physics.setOrigin(place(), m_waypoint);
    if (m_track->GetTrackStatus() == fStopButAlive) {
      m_physics.actAtRest();
      score();
    } else if (flies && std::ranges::none_of(m_stack->limits(), mayCut)) {
      fly();
    } else {
      step();
    }
    if (m_track->GetKineticEnergy() < sink.offerBelow && m_slab != Stack::outside && Physics::isAlive(*m_track) &&
        inBlock()) {
      handOver(position(), m_track->GetGlobalTime());
    }
  }
  m_physics.finish();
  m_stack = nullptr;
  return Physics::isAlive(*m_track);
}

Path Stepper::pathOfStep(double proposed) const {
  const G4ThreeVector start = m_stack->toLocal().TransformPoint(m_track->GetPosition());
  const G4ThreeVector direction = m_stack->toLocal().TransformAxis(m_track->GetMomentumDirection());
  const G4DynamicParticle& particle = *m_track->GetDynamicParticle();
  if (m_stack->fieldStrength() == 0 || particle.GetCharge() == 0) {
    return {start, direction};
  }
  const double turn = particle.GetCharge() * CLHEP::c_light * m_stack->fieldStrength() / particle.GetTotalMomentum();
  return {start, direction, m_stack->fieldAxis(), turn, m_sagitta, proposed};
}

void Stepper::step() {
  const Stack& stack = *m_stack;
  G4Step& step = m_physics.step();
  const G4StepPoint& before = *step.GetPreStepPoint();
  G4StepPoint& after = *step.GetPostStepPoint();
  const bool charged = m_physics.processes().isCharged();

  auto [length, status, interaction] = m_physics.proposeStep(stack[m_slab]);
  const Path path = pathOfStep(std::min(length, longestHelix));
  if (path.bends() && length > longestHelix) {
    length = longestHelix;
    status = fAlongStepDoItProc;
  }
  const Stack::Exit exit = stack.exit(path, m_slab, length);
  if (length > 0 && exit.distance <= length) {
    length = exit.distance;
    status = fGeomBoundary;
  }

  auto [end, direction] = path.at(length);
  if (status == fGeomBoundary && exit.outward.z() != 0) {
    end.setZ(exit.outward.z() > 0 ? stack[m_slab].zHigh : stack[m_slab].zLow);
  }
  const double duration = before.GetVelocity() > 0 ? length / before.GetVelocity() : 0;
  after.SetPosition(stack.toLocal().InverseTransformPoint(end));
  if (path.bends()) {
    after.SetMomentumDirection(stack.toLocal().InverseTransformAxis(direction));
  }
  after.AddGlobalTime(duration);
  after.AddLocalTime(duration);
  after.AddProperTime(duration * before.GetMass() / before.GetTotalEnergy());
  after.SetStepStatus(status);
  step.SetStepLength(length);
  m_track->SetStepLength(length);
  m_physics.actAlongStep();

  if (charged) {
    // G4Transportation measures the safety at the step's end only when the one at its start does not reach that far.
    const double startSafety = stack.safety(path.start().position, m_slab);
    const double endSafety = status == fGeomBoundary ? 0
                             : startSafety < length  ? stack.safety(end, m_slab)
                                                     : startSafety - length;
    after.SetSafety(std::max(endSafety, leastSafety));
  }
  if (status == fPostStepDoItProc && m_track->GetTrackStatus() != fStopAndKill) {
    if (!charged) {
      passWaypoint(end, after.GetGlobalTime());
    }
    m_physics.setOrigin(place(), m_waypoint);
    m_physics.interact(*interaction);
  }
  score();
  if (!Physics::isAlive(*m_track)) {
    return;
  }
  if (status != fGeomBoundary) {
    if (charged && m_sink->followsWays) {
      passWaypoint(stack.toLocal().TransformPoint(m_track->GetPosition()), after.GetGlobalTime());
    }
  } else if (cross(exit, end, after.GetGlobalTime())) {
    Physics::setMedium(after, *stack[m_slab].couple);
    if (charged) {
      passWaypoint(end, after.GetGlobalTime());
    }
  }
}

void Stepper::fly() {
  const Stack& stack = *m_stack;
  const G4ThreeVector start = stack.toLocal().TransformPoint(m_track->GetPosition());
  const G4ThreeVector direction = stack.toLocal().TransformAxis(m_track->GetMomentumDirection());
  const double startTime = m_track->GetGlobalTime();
  const double speed = m_physics.step().GetPreStepPoint()->GetVelocity();
  const bool forward = direction.z() > 0;
  const double inverseZ = 1 / direction.z();
  m_physics.beginFlight();

  double flown = 0;
  double inLastSlab = 0;
  int outline = -1;
  Convex::Exit side;
  for (double remaining = -G4Log(G4UniformRand());;) {
    const Slab& slab = stack[m_slab];
    if (slab.outline != outline) {
      outline = slab.outline;
      side = stack.sidesOf(m_slab).exit(start, direction);
    }
    const double toPlane = direction.z() == 0 ? DBL_MAX : ((forward ? slab.zHigh : slab.zLow) - start.z()) * inverseZ;
    const double toExit = std::max(flown, std::min(toPlane, side.distance));
    const double opacity = m_physics.opacity(*slab.couple);
    const double thickness = (toExit - flown) * opacity;
    if (remaining < thickness) {
      inLastSlab = remaining / opacity;
      flown += inLastSlab;
      break;
    }
    remaining -= thickness;
    flown = toExit;

    const int next = forward ? m_slab + 1 : m_slab - 1;
    const bool staysInStack = toPlane < side.distance && next >= 0 && next < std::ssize(stack.slabs());
    if (staysInStack && stack[next].layer == slab.layer && stack[next].outline == outline) {
      m_slab = next;
      continue;
    }
    const G4ThreeVector outward = toPlane < side.distance ? G4ThreeVector(0, 0, forward ? 1 : -1) : side.face->outward;
    if (!cross({flown, staysInStack ? next : Stack::outside, outward}, start + flown * direction,
               startTime + flown / speed)) {
      return;
    }
  }

  const G4ThreeVector end = start + flown * direction;
  m_physics.endFlight(stack.toLocal().InverseTransformPoint(end), flown, *stack[m_slab].couple);
  passWaypoint(end, m_track->GetGlobalTime());
  m_physics.setOrigin(place(), m_waypoint);
  m_physics.interactAfterFlight(inLastSlab);
  score();
}

void Stepper::score() {
  if ((*m_stack)[m_slab].sensitive && m_physics.step().GetTotalEnergyDeposit() > 0) {
    m_sink->deposit(Deposit::of(m_physics.step()), place(), m_waypoint);
  }
}

bool Stepper::cross(const Stack::Exit& exit, const G4ThreeVector& point, double time) {
  const Stack& stack = *m_stack;
  const Slab& previous = stack[m_slab];
  m_slab = exit.next;
  if (m_slab != Stack::outside && stack[m_slab].outline != previous.outline && !stack.sidesOf(m_slab).contains(point)) {
    m_slab = Stack::outside;
  }
  if (m_slab == Stack::outside) {
    m_track->SetPosition(stack.toLocal().InverseTransformPoint(point + pastBoundary * exit.outward));
    m_track->SetGlobalTime(time);
    passWaypoint(point, time);
    return false;
  }
  // Scattering at the end of a step may have turned the particle back.
  const bool offered = m_track->GetKineticEnergy() < m_sink->offerBelow && stack[m_slab].layer != previous.layer &&
                       !inBlock() && isAtStartOfLayer(point);
  return !(offered && handOver(point, time));
}

bool Stepper::isAtStartOfLayer(const G4ThreeVector& point) const {
  const bool forward = m_stack->toLocal().TransformAxis(m_track->GetMomentumDirection()).z() >= 0;
  const double plane = m_stack->frontOf((*m_stack)[m_slab].layer + !forward);
  return std::abs(point.z() - plane) < onPlane;
}

State Stepper::stateAt(const G4ThreeVector& point, double time) const {
  return {m_track->GetParticleDefinition(), m_track->GetKineticEnergy(), point,
          m_stack->toLocal().TransformAxis(m_track->GetMomentumDirection()), time};
}

bool Stepper::handOver(const G4ThreeVector& point, double time) {
  const bool taken = m_sink->takeOver({stateAt(point, time), place()});
  if (taken) {
    m_track->SetTrackStatus(fStopAndKill);
  }
  return taken;
}

void Stepper::passWaypoint(const G4ThreeVector& point, double time) {
  if (m_sink->followsWays) {
    const double flight = m_physics.processes().isCharged() ? 0 : (point - m_flightStart).mag();
    m_waypoint = m_sink->pass(m_waypoint, stateAt(point, time), m_slab, flight);
    m_flightStart = point;
  }
}

} // namespace calograin
