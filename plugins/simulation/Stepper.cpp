#include "simulation/Stepper.h"

#include <G4Gamma.hh>
#include <G4Log.hh>
#include <G4Navigator.hh>
#include <G4ParticleTable.hh>
#include <G4ProcessManager.hh>
#include <G4ProductionCutsTable.hh>
#include <G4SafetyHelper.hh>
#include <G4TransportationManager.hh>
#include <G4VParticleChange.hh>
#include <G4VProcess.hh>
#include <Randomize.hh>

#include <stdexcept>
#include <utility>

namespace calograin {
namespace {

  /// Geant4's surface tolerance, which is also the least safety that it reports after a step.
  constexpr double leastSafety = 1e-9 * CLHEP::mm;
  /// A waypoint on a plane is moved this far past it, so that rounding cannot put it on the wrong side.
  constexpr double pastPlane = 1e-3 * CLHEP::mm;

  /// Transport, and the two processes that enforce step limits, of which there are none.
  bool isReplaced(const G4VProcess& process) {
    const std::string& name = process.GetProcessName();
    return name == "Transportation" || name == "StepLimiter" || name == "UserSpecialCut";
  }

  std::vector<G4VProcess*> physicsIn(const G4ProcessVector& vector) {
    std::vector<G4VProcess*> processes;
    for (int i = 0; i < static_cast<int>(vector.size()); ++i) {
      if (vector[i] != nullptr && !isReplaced(*vector[i])) {
        processes.push_back(vector[i]);
      }
    }
    return processes;
  }

  void requireUnforced(const G4VProcess& process, G4ForceCondition condition) {
    if (condition != NotForced) {
      throw std::runtime_error("The process " + process.GetProcessName() +
                               " needs Geant4's own stepping. Use --calograin.tracking geant4.");
    }
  }

} // namespace

/// Answers multiple scattering's questions about the distance to boundaries, which reach it through G4SafetyHelper.
class Stepper::Navigator : public G4Navigator {
public:
  explicit Navigator(const Stepper& stepper) : m_stepper(stepper) {}

  double ComputeSafety(const G4ThreeVector& point, double, bool) override {
    return m_stepper.m_slabs->safety(point, m_stepper.m_slab);
  }

  double ComputeStep(const G4ThreeVector& point, const G4ThreeVector& direction, double proposed,
                     double& safety) override {
    const Slabs& slabs = *m_stepper.m_slabs;
    safety = slabs.safety(point, m_stepper.m_slab);
    const double distance = slabs.exit(slabs.ray(point, direction), m_stepper.m_slab).distance;
    return distance <= proposed ? distance : kInfinity;
  }

  void LocateGlobalPointWithinVolume(const G4ThreeVector&) override {}

private:
  const Stepper& m_stepper;
};

Stepper::Stepper() : m_navigator(std::make_unique<Navigator>(*this)) {
  G4TransportationManager& manager = *G4TransportationManager::GetTransportationManager();
  G4Navigator* original = manager.GetNavigatorForTracking();
  m_navigator->SetWorldVolume(original->GetWorldVolume());
  // The helper has no setter: it copies the tracking navigator when asked to initialise.
  manager.SetNavigatorForTracking(m_navigator.get());
  manager.GetSafetyHelper()->InitialiseNavigator();
  manager.SetNavigatorForTracking(original);

  // Processes take the material from the step. Some also ask for the track's volume, so it needs one.
  original->LocateGlobalPointAndSetup({}, nullptr, false);
  m_touchable = original->CreateTouchableHistory();
  m_step.NewSecondaryVector();
  m_opacities.resize(G4ProductionCutsTable::GetProductionCutsTable()->GetTableSize());
}

Stepper::~Stepper() { G4TransportationManager::GetTransportationManager()->GetSafetyHelper()->InitialiseNavigator(); }

std::string Stepper::obstacle() {
  auto* particles = G4ParticleTable::GetParticleTable()->GetIterator();
  for (particles->reset(); (*particles)();) {
    const G4ProcessManager* manager = particles->value()->GetProcessManager();
    for (const G4VProcess* process : manager ? physicsIn(*manager->GetProcessList()) : std::vector<G4VProcess*>()) {
      const G4ProcessType type = process->GetProcessType();
      if (type != fElectromagnetic && type != fHadronic && type != fDecay && process->GetProcessName() != "nKiller") {
        return "the physics list has the process " + process->GetProcessName();
      }
    }
  }
  return {};
}

const Stepper::Processes& Stepper::processesOf(const G4ParticleDefinition& particle) {
  const auto [found, isNew] = m_processesByParticle.try_emplace(&particle);
  if (isNew) {
    const G4ProcessManager& manager = *particle.GetProcessManager();
    found->second = {physicsIn(*manager.GetProcessList()), physicsIn(*manager.GetAtRestProcessVector(typeGPIL)),
                     physicsIn(*manager.GetAlongStepProcessVector(typeGPIL)),
                     physicsIn(*manager.GetAlongStepProcessVector(typeDoIt)),
                     physicsIn(*manager.GetPostStepProcessVector(typeGPIL))};
  }
  return found->second;
}

G4TrackVector Stepper::shower(G4Track* first, const Slabs& slabs, int slab, Sink& sink) {
  m_slabs = &slabs;
  m_sink = &sink;
  m_lastTrackID = first->GetTrackID();
  m_pending.push_back({first, slab, 0});
  while (!m_pending.empty()) {
    const Pending next = m_pending.back();
    m_pending.pop_back();
    m_track = next.track;
    m_slab = next.slab;
    m_waypoint = next.waypoint;
    track();
    delete m_track;
  }
  return std::exchange(m_generated, {});
}

void Stepper::setMedium(G4StepPoint& point, int slab) const {
  const G4MaterialCutsCouple* couple = (*m_slabs)[slab].couple;
  point.SetMaterialCutsCouple(couple);
  point.SetMaterial(const_cast<G4Material*>(couple->GetMaterial()));
}

void Stepper::track() {
  const bool anywhere = m_slabs->homogeneous();
  if (anywhere && handOver(m_track->GetPosition(), m_track->GetGlobalTime(), 0)) {
    return;
  }
  const G4ParticleDefinition& particle = *m_track->GetParticleDefinition();
  m_processes = &processesOf(particle);
  m_track->SetTrackStatus(m_track->GetKineticEnergy() > DBL_MIN ? fAlive : fStopButAlive);
  m_track->SetTouchableHandle(m_touchable);
  m_track->SetStep(&m_step);
  m_step.InitializeStep(m_track);
  setMedium(*m_step.GetPreStepPoint(), m_slab);
  setMedium(*m_step.GetPostStepPoint(), m_slab);
  m_previousStep = 0;
  for (G4VProcess* process : m_processes->all) {
    process->StartTracking(m_track);
  }

  static const G4ParticleDefinition* const photon = G4Gamma::Definition();
  while (true) {
    m_track->IncrementCurrentStepNumber();
    m_step.CopyPostToPreStepPoint();
    m_step.ResetTotalEnergyDeposit();
    if (m_track->GetTrackStatus() == fStopButAlive) {
      stepAtRest();
    } else if (&particle == photon) {
      flyPhoton();
    } else {
      step();
    }
    const G4TrackStatus status = m_track->GetTrackStatus();
    if (status == fStopAndKill || status == fKillTrackAndSecondaries ||
        (anywhere && handOver(m_track->GetPosition(), m_track->GetGlobalTime(), 0))) {
      break;
    }
  }
  for (G4VProcess* process : m_processes->all) {
    process->EndTracking();
  }
}

void Stepper::step() {
  G4StepPoint& before = *m_step.GetPreStepPoint();
  G4StepPoint& after = *m_step.GetPostStepPoint();

  double length = DBL_MAX;
  G4VProcess* interaction = nullptr;
  G4StepStatus status = fPostStepDoItProc;
  for (G4VProcess* process : m_processes->discrete) {
    G4ForceCondition condition = NotForced;
    const double proposed = process->PostStepGPIL(*m_track, m_previousStep, &condition);
    requireUnforced(*process, condition);
    if (proposed < length) {
      length = proposed;
      interaction = process;
    }
  }
  for (G4VProcess* process : m_processes->alongLimits) {
    double safety = DBL_MAX;
    G4GPILSelection selection = NotCandidateForSelection;
    const double proposed = process->AlongStepGPIL(*m_track, m_previousStep, length, safety, &selection);
    if (proposed < length) {
      length = proposed;
      status = selection == CandidateForSelection ? fAlongStepDoItProc : status;
    }
  }
  // Nothing happens to a neutral particle between two slabs of one material.
  const bool unbounded = m_processes->alongActions.empty() && m_slab >= 0 && m_slabs->homogeneous();
  const Slabs::Ray ray = m_slabs->ray(before.GetPosition(), before.GetMomentumDirection());
  const Slabs::Exit exit = unbounded ? m_slabs->exitStack(ray) : m_slabs->exit(ray, m_slab);
  if (length > 0 && exit.distance <= length) {
    length = exit.distance;
    status = fGeomBoundary;
  }

  G4ThreeVector end = before.GetPosition() + length * before.GetMomentumDirection();
  if (status == fGeomBoundary && m_slab >= 0 && exit.next >= 0) {
    end.setZ(exit.next > m_slab ? (*m_slabs)[m_slab].zHigh : (*m_slabs)[m_slab].zLow);
  }
  if (unbounded) {
    m_slab = m_slabs->slabAt(end.z());
  }
  const double duration = before.GetVelocity() > 0 ? length / before.GetVelocity() : 0;
  after.SetPosition(end);
  after.AddGlobalTime(duration);
  after.AddLocalTime(duration);
  after.AddProperTime(duration * before.GetMass() / before.GetTotalEnergy());
  after.SetStepStatus(status);
  m_step.SetStepLength(length);
  m_track->SetStepLength(length);

  for (G4VProcess* process : m_processes->alongActions) {
    G4VParticleChange& change = *process->AlongStepDoIt(*m_track, m_step);
    change.UpdateStepForAlongStep(&m_step);
    collect(change, *process);
  }
  m_step.UpdateTrack();
  if (m_track->GetTrackStatus() == fAlive && m_track->GetKineticEnergy() <= DBL_MIN) {
    m_track->SetTrackStatus(m_processes->atRest.empty() ? fStopAndKill : fStopButAlive);
  }
  // G4Transportation measures the safety at the step's end only when the one at its start does not reach that far.
  const double startSafety = m_slabs->safety(before.GetPosition(), m_slab);
  const double endSafety = startSafety < length ? m_slabs->safety(end, m_slab) : startSafety - length;
  after.SetSafety(std::max(endSafety, leastSafety));
  m_previousStep = m_step.GetStepLength();
  m_track->AddTrackLength(m_previousStep);

  if (m_processes->alongActions.empty() && status == fPostStepDoItProc) {
    m_waypoint = m_sink->addWaypoint(m_waypoint, end);
  }
  if (status == fPostStepDoItProc && m_track->GetTrackStatus() != fStopAndKill) {
    after.SetProcessDefinedStep(interaction);
    interact(*interaction);
  }
  score();
  if (status == fGeomBoundary && m_track->GetTrackStatus() != fStopAndKill &&
      enter(exit.next, end, after.GetGlobalTime())) {
    setMedium(after, m_slab);
  }
}

void Stepper::stepAtRest() {
  G4VProcess* first = nullptr;
  // Geant4 takes a longer life than this for a stable ion.
  double shortest = 1e100;
  for (G4VProcess* process : m_processes->atRest) {
    G4ForceCondition condition = NotForced;
    const double life = process->AtRestGPIL(*m_track, &condition);
    requireUnforced(*process, condition);
    if (life < shortest) {
      shortest = life;
      first = process;
    }
  }
  m_step.SetStepLength(0);
  m_track->SetStepLength(0);
  if (first != nullptr) {
    G4VParticleChange& change = *first->AtRestDoIt(*m_track, m_step);
    change.UpdateStepForAtRest(&m_step);
    collect(change, *first);
    score();
  }
  m_track->SetTrackStatus(fStopAndKill);
}

double Stepper::photonOpacity(int slab, G4VProcess** chosen, double threshold) {
  setMedium(*m_step.GetPreStepPoint(), slab);
  double opacity = 0;
  for (G4VProcess* process : m_processes->discrete) {
    G4ForceCondition condition = NotForced;
    if (process->PostStepGPIL(*m_track, 0, &condition) < DBL_MAX) {
      opacity += 1 / process->GetCurrentInteractionLength();
      if (chosen != nullptr) {
        *chosen = process;
        if (opacity >= threshold) {
          break;
        }
      }
    }
  }
  return opacity;
}

void Stepper::flyPhoton() {
  G4StepPoint& after = *m_step.GetPostStepPoint();
  Slabs::Ray ray = m_slabs->ray(after.GetPosition(), after.GetMomentumDirection());
  double startTime = after.GetGlobalTime();
  std::ranges::fill(m_opacities, -1);

  double flown = 0;
  double opacity = 0;
  for (double remaining = -G4Log(G4UniformRand());;) {
    double& known = m_opacities[(*m_slabs)[m_slab].couple->GetIndex()];
    opacity = known < 0 ? known = photonOpacity(m_slab) : known;
    const Slabs::Exit exit = m_slabs->exit(ray, m_slab);
    const double thickness = (exit.distance - flown) * opacity;
    if (remaining < thickness) {
      flown += remaining / opacity;
      break;
    }
    remaining -= thickness;
    flown = exit.distance;
    const bool throughAir = m_slab == Slabs::outside || exit.next == Slabs::outside;
    const G4ThreeVector position = ray.origin + flown * ray.direction;
    const double time = startTime + flown / CLHEP::c_light;
    if (!enter(exit.next, position, time)) {
      return;
    }
    if (throughAir) {
      ray = m_slabs->ray(position, ray.direction);
      startTime = time;
      flown = 0;
    }
  }

  after.SetPosition(ray.origin + flown * ray.direction);
  after.SetGlobalTime(startTime + flown / CLHEP::c_light);
  after.SetStepStatus(fPostStepDoItProc);
  setMedium(after, m_slab);
  m_step.SetStepLength(flown);
  m_step.UpdateTrack();
  m_waypoint = m_sink->addWaypoint(m_waypoint, after.GetPosition());
  // This also leaves the chosen process set up for this material.
  G4VProcess* chosen = nullptr;
  photonOpacity(m_slab, &chosen, m_processes->discrete.size() > 1 ? opacity * G4UniformRand() : 0);
  interact(*chosen);
  score();
}

void Stepper::interact(G4VProcess& process) {
  G4VParticleChange& change = *process.PostStepDoIt(*m_track, m_step);
  change.UpdateStepForPostStep(&m_step);
  m_step.UpdateTrack();
  collect(change, process);
}

void Stepper::collect(G4VParticleChange& change, const G4VProcess& process) {
  for (int i = 0; i < change.GetNumberOfSecondaries(); ++i) {
    G4Track* secondary = change.GetSecondary(i);
    secondary->SetParentID(m_track->GetTrackID());
    secondary->SetCreatorProcess(&process);
    if (secondary->GetDynamicParticle()->GetPrimaryParticle() != nullptr) {
      m_generated.push_back(secondary);
      continue;
    }
    secondary->SetTrackID(++m_lastTrackID);
    m_pending.push_back({secondary, m_slab, m_waypoint});
  }
  m_track->SetTrackStatus(change.GetTrackStatus());
  change.Clear();
}

void Stepper::score() {
  const Slabs::Slab& slab = (*m_slabs)[m_slab];
  if (slab.sensitive && m_step.GetTotalEnergyDeposit() > 0) {
    m_sink->deposit(Deposit::of(m_step), slab.sensor, m_waypoint);
  }
}

bool Stepper::enter(int slab, const G4ThreeVector& position, double time) {
  const int previous = std::exchange(m_slab, slab);
  bool goesOn = slab != Slabs::gone;
  if (previous >= 0 && slab >= 0 && (*m_slabs)[slab].layer != (*m_slabs)[previous].layer) {
    // A neutral particle flies straight, so the stack holds all of a flight if it holds its end.
    if (!m_processes->alongActions.empty()) {
      m_waypoint = m_sink->addWaypoint(m_waypoint, position + G4ThreeVector(0, 0, (slab - previous) * pastPlane));
    }
    goesOn = m_slabs->homogeneous() || !handOver(position, time, (*m_slabs)[std::max(slab, previous)].layer);
  }
  if (!goesOn) {
    m_track->SetTrackStatus(fStopAndKill);
  }
  return goesOn;
}

bool Stepper::handOver(const G4ThreeVector& position, double time, int layer) {
  return m_track->GetKineticEnergy() < m_sink->offerBelow && m_slab >= 0 &&
         m_sink->takeOver({m_track->GetParticleDefinition(), m_track->GetKineticEnergy(), position,
                           m_track->GetMomentumDirection(), time, layer});
}

} // namespace calograin
