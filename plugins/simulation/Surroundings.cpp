#include "simulation/Surroundings.h"

#include "simulation/SharedStepAction.h"

#include <G4EventManager.hh>
#include <G4Log.hh>
#include <G4Navigator.hh>
#include <G4ProcessManager.hh>
#include <G4SteppingManager.hh>
#include <G4TrackingManager.hh>
#include <G4TransportationManager.hh>
#include <G4VSensitiveDetector.hh>
#include <Randomize.hh>

namespace calograin {
namespace {

  /// Any other sensitive volume is a tracker's, whose hits are not written.
  bool isCalorimeter(const G4VPhysicalVolume& volume) {
    return !SharedStepAction::of(*volume.GetLogicalVolume()).empty();
  }

} // namespace

Surroundings::Surroundings(Physics& physics, Backlog& backlog, const Survey& survey)
    : m_physics(physics), m_backlog(backlog), m_survey(survey),
      m_stepping(*G4EventManager::GetEventManager()->GetTrackingManager()->GetSteppingManager()),
      m_navigator(*G4TransportationManager::GetTransportationManager()->GetNavigatorForTracking()),
      m_userAction(m_stepping.GetUserAction()) {
  m_stepping.SetUserAction(nullptr);
  m_navigator.LocateGlobalPointAndSetup({}, nullptr, false);
  m_anywhere = m_navigator.CreateTouchableHistory();
}

Surroundings::~Surroundings() { m_stepping.SetUserAction(m_userAction); }

Place Surroundings::track(G4Track& track, bool makesHits) {
  if (m_physics.processesOf(*track.GetParticleDefinition()).all.empty()) {
    return {}; // A neutrino.
  }
  if (!track.GetTouchableHandle()) {
    track.SetTouchableHandle(m_anywhere);
  }
  std::optional<Place> place = locate(track);
  if (!place && m_hasSightlines && Physics::fliesFreely(track)) {
    // It stops short only at a volume whose limits Geant4 must apply.
    place = fly(track, makesHits);
    place = place ? place : locate(track);
  }
  return place ? *place : stepWithGeant4(track, makesHits);
}

std::optional<Place> Surroundings::locate(G4Track& track) {
  const G4ThreeVector& position = track.GetPosition();
  const G4ThreeVector& direction = track.GetMomentumDirection();
  const G4VPhysicalVolume* volume = m_navigator.ResetHierarchyAndLocate(
      position, direction, *static_cast<const G4TouchableHistory*>(track.GetTouchable()));
  if (const Place place = m_survey.locate(volume, position, direction); place || volume == nullptr) {
    return place;
  }
  track.SetTouchableHandle(m_navigator.CreateTouchableHistory());
  return {};
}

// As G4TrackingManager::ProcessOneTrack does, but it stops at a stack.
Place Surroundings::stepWithGeant4(G4Track& track, bool makesHits) {
  G4Step& step = *m_stepping.GetStep();
  G4ProcessManager& processes = *track.GetDefinition()->GetProcessManager();
  m_stepping.SetInitialStep(&track);
  m_stepping.GetProcessNumber();
  track.SetStep(&step);
  processes.StartTracking(&track);
  Place place;
  while (!place && Physics::isAlive(track)) {
    if (!makesHits || !isCalorimeter(*track.GetNextVolume())) {
      step.GetPostStepPoint()->SetSensitiveDetector(nullptr);
    }
    track.IncrementCurrentStepNumber();
    m_stepping.Stepping();
    if (track.GetTrackStatus() == fAlive) {
      place = m_survey.locate(track.GetNextVolume(), track.GetPosition(), track.GetMomentumDirection());
    }
  }
  processes.EndTracking();

  G4TrackVector& secondaries = *step.GetfSecondary();
  for (G4Track* secondary : secondaries) {
    m_backlog.add(secondary, {});
  }
  secondaries.clear();
  return place;
}

std::optional<Place> Surroundings::fly(G4Track& track, bool makesHits) {
  Sightline& line = m_sightline;
  line.startIn(*track.GetTouchable()->GetHistory());
  const auto couple = [&]() -> auto& { return *line.volume()->GetLogicalVolume()->GetMaterialCutsCouple(); };
  const auto mayBeCut = [&] { return Physics::mayCut(line.volume()->GetLogicalVolume()->GetUserLimits(), track); };
  m_physics.start(track, couple());
  m_physics.setOrigin({}, 0);
  Place place;
  while (Physics::isAlive(track) && !place && !mayBeCut()) {
    m_physics.beginStep();
    m_physics.beginFlight();
    const G4ThreeVector start = track.GetPosition();
    const G4ThreeVector direction = track.GetMomentumDirection();
    line.aim(start, direction);
    double flown = 0;
    for (double remaining = -G4Log(G4UniformRand());;) {
      const double opacity = m_physics.opacity(couple());
      const double toInteraction = opacity > 0 ? remaining / opacity : DBL_MAX;
      const double toBoundary = line.nextBoundary(flown + toInteraction) - flown;
      flown += std::min(toBoundary, toInteraction);
      if (toInteraction <= toBoundary) {
        m_physics.endFlight(start + flown * direction, flown, couple());
        m_physics.interactAfterFlight(toInteraction);
        if (makesHits && m_physics.step().GetTotalEnergyDeposit() > 0 && isCalorimeter(*line.volume())) {
          scoreAfterFlight(track);
        }
        break;
      }
      remaining -= toBoundary * opacity;
      line.cross();
      if (line.volume() == nullptr) {
        track.SetTrackStatus(fStopAndKill);
        break;
      }
      place = m_survey.locate(line.volume(), start + flown * direction, direction);
      if (place || mayBeCut()) {
        m_physics.endFlight(start + flown * direction, flown, couple());
        break;
      }
    }
  }
  m_physics.finish();
  return place || !Physics::isAlive(track) ? std::optional(place) : std::nullopt;
}

void Surroundings::scoreAfterFlight(const G4Track& track) {
  const G4VPhysicalVolume* volume = m_navigator.LocateGlobalPointAndSetup(track.GetPosition(), nullptr, false);
  if (volume != nullptr && isCalorimeter(*volume)) {
    m_physics.step().GetPreStepPoint()->SetTouchableHandle(m_navigator.CreateTouchableHistory());
    volume->GetLogicalVolume()->GetSensitiveDetector()->Hit(&m_physics.step());
  }
}

} // namespace calograin
