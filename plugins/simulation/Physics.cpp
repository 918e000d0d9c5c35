#include "simulation/Physics.h"

#include <G4Gamma.hh>
#include <G4Neutron.hh>
#include <G4ParticleTable.hh>
#include <G4ProcessManager.hh>
#include <G4ProductionCutsTable.hh>
#include <G4UserLimits.hh>
#include <G4VParticleChange.hh>
#include <G4VProcess.hh>
#include <Randomize.hh>

#include <stdexcept>

namespace calograin {
namespace {

  constexpr double opaque = 1e30 / CLHEP::mm;

  bool limitsSteps(const G4VProcess* process) { return process->GetProcessName() == "StepLimiter"; }

  bool isLimiter(const G4VProcess& process) {
    return limitsSteps(&process) || process.GetProcessName() == "UserSpecialCut";
  }

  bool isPhysics(const G4VProcess& process) {
    return process.GetProcessName() != "Transportation" && !isLimiter(process);
  }

  std::vector<G4VProcess*> select(const G4ProcessVector& vector, bool (*wanted)(const G4VProcess&) = isPhysics) {
    std::vector<G4VProcess*> processes;
    for (int i = 0; i < static_cast<int>(vector.size()); ++i) {
      if (vector[i] != nullptr && wanted(*vector[i])) {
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

Physics::Physics(Backlog& backlog) : m_backlog(backlog) {
  m_step.NewSecondaryVector();
  m_opacities.resize(G4ProductionCutsTable::GetProductionCutsTable()->GetTableSize());
}

std::string Physics::obstacle() {
  auto* particles = G4ParticleTable::GetParticleTable()->GetIterator();
  for (particles->reset(); (*particles)();) {
    const G4ProcessManager* manager = particles->value()->GetProcessManager();
    for (const G4VProcess* process : manager ? select(*manager->GetProcessList()) : std::vector<G4VProcess*>()) {
      const G4ProcessType type = process->GetProcessType();
      if (type != fElectromagnetic && type != fHadronic && type != fDecay && process->GetProcessName() != "nKiller") {
        return "the physics list has the process " + process->GetProcessName();
      }
    }
  }
  return {};
}

Physics::Processes& Physics::processesOf(const G4ParticleDefinition& particle) {
  const auto [found, isNew] = m_processesByParticle.try_emplace(&particle);
  if (isNew) {
    const G4ProcessManager& manager = *particle.GetProcessManager();
    found->second = {select(*manager.GetProcessList()),
                     select(*manager.GetAtRestProcessVector(typeGPIL)),
                     select(*manager.GetAlongStepProcessVector(typeGPIL)),
                     select(*manager.GetAlongStepProcessVector(typeDoIt)),
                     select(*manager.GetPostStepProcessVector(typeGPIL)),
                     select(*manager.GetProcessList(), isLimiter)};
  }
  return found->second;
}

bool Physics::fliesFreely(const G4Track& track) {
  static const G4ParticleDefinition* const photon = G4Gamma::Definition();
  static const G4ParticleDefinition* const neutron = G4Neutron::Definition();
  const G4ParticleDefinition* particle = track.GetParticleDefinition();
  return (particle == photon || particle == neutron) && track.GetKineticEnergy() > DBL_MIN;
}

bool Physics::mayCut(G4UserLimits* limits, const G4Track& track) {
  return limits != nullptr &&
         (limits->GetUserMinEkine(track) >= track.GetKineticEnergy() ||
          limits->GetUserMaxTrackLength(track) < DBL_MAX || limits->GetUserMaxTime(track) < DBL_MAX);
}

void Physics::setMedium(G4StepPoint& point, const G4MaterialCutsCouple& couple) {
  point.SetMaterialCutsCouple(&couple);
  point.SetMaterial(const_cast<G4Material*>(couple.GetMaterial()));
}

void Physics::start(G4Track& track, const G4MaterialCutsCouple& couple) {
  m_track = &track;
  m_processes = &processesOf(*track.GetParticleDefinition());
  track.SetTrackStatus(track.GetKineticEnergy() > DBL_MIN ? fAlive : fStopButAlive);
  track.SetStep(&m_step);
  m_step.InitializeStep(&track);
  setMedium(*m_step.GetPreStepPoint(), couple);
  setMedium(*m_step.GetPostStepPoint(), couple);
  m_previousStep = 0;
  for (G4VProcess* process : m_processes->all) {
    process->StartTracking(&track);
  }
}

void Physics::finish() {
  for (G4VProcess* process : m_processes->all) {
    process->EndTracking();
  }
}

void Physics::beginStep() {
  m_track->IncrementCurrentStepNumber();
  m_step.CopyPostToPreStepPoint();
  m_step.ResetTotalEnergyDeposit();
}

// DD4hep's limits depend on the kind of particle alone. Most limit only the step, which needs no process.
void Physics::readLimits(G4UserLimits& limits) {
  m_processes->limits = &limits;
  m_processes->longestStep =
      std::ranges::any_of(m_processes->limiters, limitsSteps) ? limits.GetMaxAllowedStep(*m_track) : DBL_MAX;
  m_processes->limitsMore = limits.GetUserMaxTrackLength(*m_track) < DBL_MAX ||
                            limits.GetUserMaxTime(*m_track) < DBL_MAX || limits.GetUserMinEkine(*m_track) > 0 ||
                            limits.GetUserMinRange(*m_track) > 0;
}

Physics::Limit Physics::proposeStep(const Slab& slab) {
  Limit limit;
  const auto ask = [&](const std::vector<G4VProcess*>& processes) {
    for (G4VProcess* process : processes) {
      G4ForceCondition condition = NotForced;
      const double proposed = process->PostStepGPIL(*m_track, m_previousStep, &condition);
      requireUnforced(*process, condition);
      if (proposed < limit.length) {
        limit.length = proposed;
        limit.interaction = process;
      }
    }
  };
  ask(m_processes->discrete);
  if (slab.limits != nullptr && !m_processes->limiters.empty()) {
    if (slab.limits != m_processes->limits) {
      readLimits(*slab.limits);
    }
    if (m_processes->limitsMore) {
      m_track->SetTouchableHandle(slab.touchable);
      ask(m_processes->limiters);
    } else if (m_processes->longestStep < limit.length) {
      limit = {m_processes->longestStep, fUserDefinedLimit, nullptr};
    }
  }
  for (G4VProcess* process : m_processes->alongLimits) {
    double safety = DBL_MAX;
    G4GPILSelection selection = NotCandidateForSelection;
    const double proposed = process->AlongStepGPIL(*m_track, m_previousStep, limit.length, safety, &selection);
    if (proposed < limit.length) {
      limit.length = proposed;
      limit.status = selection == CandidateForSelection ? fAlongStepDoItProc : limit.status;
    }
  }
  return limit;
}

void Physics::actAlongStep() {
  for (G4VProcess* process : m_processes->alongActions) {
    G4VParticleChange& change = *process->AlongStepDoIt(*m_track, m_step);
    change.UpdateStepForAlongStep(&m_step);
    collect(change, *process);
  }
  m_step.UpdateTrack();
  if (m_track->GetTrackStatus() == fAlive && m_track->GetKineticEnergy() <= DBL_MIN) {
    m_track->SetTrackStatus(m_processes->atRest.empty() ? fStopAndKill : fStopButAlive);
  }
  m_previousStep = m_step.GetStepLength();
  m_track->AddTrackLength(m_previousStep);
}

void Physics::interact(G4VProcess& process) {
  m_step.GetPostStepPoint()->SetProcessDefinedStep(&process);
  G4VParticleChange& change = *process.PostStepDoIt(*m_track, m_step);
  change.UpdateStepForPostStep(&m_step);
  m_step.UpdateTrack();
  collect(change, process);
}

void Physics::actAtRest() {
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
  }
  m_track->SetTrackStatus(fStopAndKill);
}

void Physics::beginFlight() { ++m_flight; }

double Physics::sumOpacities(const G4MaterialCutsCouple& couple, G4VProcess** chosen, double threshold) {
  setMedium(*m_step.GetPreStepPoint(), couple);
  double sum = 0;
  for (G4VProcess* process : m_processes->discrete) {
    G4ForceCondition condition = NotForced;
    const double proposed = process->PostStepGPIL(*m_track, 0, &condition);
    if (proposed == 0) {
      // It ends the particle at once, as one does with a late neutron.
      if (chosen != nullptr) {
        *chosen = process;
      }
      return opaque;
    }
    if (proposed < DBL_MAX) {
      if (chosen != nullptr && (*chosen == nullptr || sum < threshold)) {
        *chosen = process;
      }
      sum += 1 / process->GetCurrentInteractionLength();
    }
  }
  return sum;
}

void Physics::endFlight(const G4ThreeVector& position, double length, const G4MaterialCutsCouple& couple) {
  G4StepPoint& after = *m_step.GetPostStepPoint();
  after.SetPosition(position);
  after.AddGlobalTime(length / m_step.GetPreStepPoint()->GetVelocity());
  after.SetStepStatus(fPostStepDoItProc);
  setMedium(after, couple);
  m_step.SetStepLength(length);
  m_step.UpdateTrack();
  m_track->AddTrackLength(length);
}

void Physics::interactAfterFlight(double inLastVolume) {
  const G4MaterialCutsCouple& couple = *m_step.GetPostStepPoint()->GetMaterialCutsCouple();
  const double threshold = m_processes->discrete.size() > 1 ? opacity(couple) * G4UniformRand() : 0;
  // This also leaves the chosen process set up for this material.
  //
  // Geant4 asks the processes when a particle enters a volume, so it is that time by which a neutron is late.
  G4VProcess* chosen = nullptr;
  const double now = m_track->GetGlobalTime();
  m_track->SetGlobalTime(now - inLastVolume / m_step.GetPreStepPoint()->GetVelocity());
  sumOpacities(couple, &chosen, threshold);
  m_track->SetGlobalTime(now);
  interact(*chosen);
}

void Physics::collect(G4VParticleChange& change, const G4VProcess& process) {
  for (int i = 0; i < change.GetNumberOfSecondaries(); ++i) {
    G4Track* secondary = change.GetSecondary(i);
    secondary->SetParentID(m_track->GetTrackID());
    secondary->SetCreatorProcess(&process);
    m_backlog.add(secondary, m_place, m_waypoint);
  }
  m_track->SetTrackStatus(change.GetTrackStatus());
  change.Clear();
}

} // namespace calograin
