#include "simulation/Tracking.h"

#include "geometry/Description.h"
#include "simulation/Gun.h"
#include "simulation/Hex.h"
#include "simulation/LibraryKey.h"
#include "simulation/Pilots.h"
#include "simulation/Scorer.h"
#include "simulation/SharedStepAction.h"
#include "simulation/Tracker.h"

#include <DD4hep/detail/ObjectsInterna.h>
#include <DDG4/Factories.h>
#include <DDG4/Geant4EventAction.h>
#include <DDG4/Geant4Kernel.h>

#include <G4EventManager.hh>
#include <G4FieldManager.hh>
#include <G4Navigator.hh>
#include <G4ParticleTable.hh>
#include <G4TransportationManager.hh>
#include <G4UserTrackingAction.hh>
#include <G4VTrackingManager.hh>
#include <Randomize.hh>

#include <boost/interprocess/sync/file_lock.hpp>

#include <cstdio>
#include <format>
#include <mutex>
#include <utility>

namespace calograin {
namespace {

  void setTrackingManager(G4VTrackingManager* manager) {
    auto* particles = G4ParticleTable::GetParticleTable()->GetIterator();
    for (particles->reset(); (*particles)();) {
      if (particles->value()->GetProcessManager() != nullptr) {
        particles->value()->SetTrackingManager(manager);
      }
    }
  }

  /// The volumes' user limits, which the geometry's fingerprint lacks.
  std::string describeLimits(dd4hep::Detector& description) {
    std::string text;
    for (const auto& [name, limits] : description.limitsets()) {
      for (const dd4hep::Limit& limit : dd4hep::LimitSet(limits).limits()) {
        text += name + limit.toString();
      }
    }
    return text;
  }

} // namespace

/// Takes each primary from Geant4's event manager, and tracks its whole shower.
class Tracking::Manager : public G4VTrackingManager {
public:
  Manager(bool lone, const Origins& origins) : survey(lone), m_origins(origins) {}

  void HandOverOneTrack(G4Track* primary) override {
    G4Navigator& navigator = *G4TransportationManager::GetTransportationManager()->GetNavigatorForTracking();
    if (navigator.LocateGlobalPointAndSetup(primary->GetPosition(), nullptr, false) == nullptr) {
      dd4hep::except("calograin", "The primary particle starts outside the world. Move the gun.");
    }
    // ddsim always installs its particle handler, which frees a primary twice unless it has seen it tracked.
    G4UserTrackingAction& handler = *G4EventManager::GetEventManager()->GetUserTrackingAction();
    primary->SetVertexPosition(primary->GetPosition());
    primary->SetTouchableHandle(navigator.CreateTouchableHistory());
    handler.PreUserTrackingAction(primary);
    handler.PostUserTrackingAction(primary);

    SharedStepAction::setPrimary(m_origins.ofCurrentTrack());
    scorer.offerBelow = scorer.library ? replayBelow(primary->GetKineticEnergy(), patterns) : 0;
    Backlog& backlog = tracker.backlog();
    backlog.lastTrackID = primary->GetTrackID();
    backlog.entries.push_back({primary, {}, 0});
    tracker.run(scorer);
    G4TrackVector decayProducts = std::exchange(backlog.generated, {});
    G4EventManager::GetEventManager()->StackTracks(&decayProducts);
  }

  const Survey survey;
  const Patterns patterns{survey};
  Tracker tracker{survey};
  Scorer scorer{survey, patterns, tracker.backlog()};

private:
  const Origins& m_origins;
};

Tracking::Tracking(dd4hep::sim::Geant4Context* context, const std::string& name) : Geant4RunAction(context, name) {
  declareProperty("ObstacleHex", m_obstacleHex);
  declareProperty("Fast", m_fast);
  declareProperty("CacheHex", m_cacheHex);
  declareProperty("SettingsHex", m_settingsHex);
  declareProperty("LibraryBytes", m_libraryBytes);
  eventAction().callAtBegin(this, &Tracking::openLibrary);
}

Tracking::~Tracking() = default;

std::string Tracking::obstacle() const {
  if (!m_obstacleHex.empty()) {
    return fromHex(m_obstacleHex);
  }
  if (context()->detectorDescription().field().changesEnergy()) {
    return "the geometry has an electric field";
  }
  return Physics::obstacle();
}

void Tracking::begin(const G4Run*) {
  dd4hep::Detector& description = context()->detectorDescription();
  if (description.fields().empty()) {
    G4TransportationManager::GetTransportationManager()->GetFieldManager()->SetDetectorField(nullptr);
  }
  if (const std::string reason = obstacle(); !reason.empty()) {
    if (std::exchange(m_fast, false)) {
      doWithoutLibrary(reason);
    }
    std::printf("calograin: Geant4's own tracking is used, because %s\n", reason.c_str());
    return;
  }
  m_manager = std::make_unique<Manager>(isLoneStack(description), Origins::of(*context()));
  setTrackingManager(m_manager.get());
  m_used = true;

  std::printf("calograin: flat stacks in the calorimeters: %zu\n", m_manager->survey.stacks().size());
  for (const std::string& calorimeter : SharedStepAction::detectors()) {
    if (m_fast && !m_manager->patterns.serves(calorimeter)) {
      doWithoutLibrary(calorimeter + " has no flat layers in a uniform field");
    }
  }
  m_fast = m_fast && !m_manager->patterns.all().empty();
}

void Tracking::doWithoutLibrary(const std::string& reason) {
  std::printf("calograin: full Geant4 is used in place of the library, because %s\n", reason.c_str());
  m_withoutLibrary.push_back(reason);
}

void Tracking::end(const G4Run*) {
  if (m_manager) {
    setTrackingManager(nullptr);
    m_manager.reset();
  }
}

std::string Tracking::keyFor(const Gun* gun) const {
  dd4hep::Detector& description = context()->detectorDescription();
  std::string text = describePhysics(m_manager->survey) + fromHex(m_settingsHex) + std::to_string(m_libraryBytes);
  text += gun != nullptr ? gun->particle().GetParticleName() : "any particle";
  // The pilots then cross the rest of the detector, from the gun's own position.
  if (!m_manager->survey.lone() || gun == nullptr) {
    const G4ThreeVector start = gun != nullptr ? gun->position() : G4ThreeVector();
    text += fingerprint(description) + describeLimits(description) +
            std::format("{} {} {}", start.x(), start.y(), start.z());
  }
  return hexHash(text);
}

// The gun knows its particle, and can draw directions, only within an event.
void Tracking::openLibrary(const G4Event*) {
  if (!m_fast || m_manager->scorer.library) {
    return;
  }
  const auto* gun = dynamic_cast<const Gun*>(context()->kernel().generatorAction().get("Gun"));
  m_libraryKey = keyFor(gun);
  const std::filesystem::path cache = fromHex(m_cacheHex);
  const std::filesystem::path path = cache / (m_libraryKey + ".subshowers");
  if (!Library::isIntact(path)) {
    std::filesystem::create_directories(cache);
    const std::filesystem::path lockPath = cache / (m_libraryKey + ".lock");
    std::ofstream(lockPath, std::ios::app).close();
    boost::interprocess::file_lock lock(lockPath.c_str());
    std::printf("calograin: building the sub-shower library %s\n", path.c_str());
    std::fflush(stdout);
    const std::scoped_lock held(lock);
    // Another job may have built it while this one waited.
    if (!Library::isIntact(path)) {
      const auto eventStream = G4Random::getTheEngine()->put();
      buildLibrary(path, m_manager->tracker, m_manager->survey, m_manager->patterns, gun, m_libraryBytes);
      G4Random::getTheEngine()->get(eventStream);
    }
  }
  m_manager->scorer.library = std::make_unique<Library>(path);
}

} // namespace calograin

namespace dd4hep::sim {
using CalograinTracking = calograin::Tracking;
}
DECLARE_GEANT4ACTION(CalograinTracking)
