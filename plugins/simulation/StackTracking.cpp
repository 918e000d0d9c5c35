#include "simulation/StackTracking.h"

#include "geometry/Description.h"
#include "geometry/StackLayout.h"
#include "simulation/Gun.h"
#include "simulation/Hex.h"
#include "simulation/Node.h"
#include "simulation/Recording.h"
#include "simulation/Scorer.h"
#include "simulation/SharedStepAction.h"

#include <DDG4/Factories.h>
#include <DDG4/Geant4EventAction.h>
#include <DDG4/Geant4Kernel.h>

#include <G4EmParameters.hh>
#include <G4EventManager.hh>
#include <G4FieldManager.hh>
#include <G4ParticleTable.hh>
#include <G4ProductionCutsTable.hh>
#include <G4TransportationManager.hh>
#include <G4UserTrackingAction.hh>
#include <G4VTrackingManager.hh>
#include <G4Version.hh>
#include <Randomize.hh>

#include <boost/interprocess/sync/file_lock.hpp>

#include <cstdio>
#include <mutex>
#include <set>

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

  void describeMedium(std::ostream& out, const G4MaterialCutsCouple& couple) {
    const G4Material& material = *couple.GetMaterial();
    const G4IonisParamMat& ionisation = *material.GetIonisation();
    // Geant4's own listing has all that it knows of the material and its isotopes, but only to a few digits.
    out << material;
    out.precision(12);
    out << material.GetChemicalFormula() << material.GetState();
    for (const double value :
         {material.GetDensity(), material.GetTemperature(), material.GetPressure(),
          ionisation.GetMeanExcitationEnergy(), ionisation.GetMeanEnergyPerIonPair(), ionisation.GetBirksConstant()}) {
      out << ' ' << value;
    }
    for (int i = 0; i < static_cast<int>(material.GetNumberOfElements()); ++i) {
      const G4Element& element = *material.GetElement(i);
      out << ' ' << element.GetZ() << ' ' << element.GetA() << ' ' << material.GetFractionVector()[i];
    }
    for (const double cut : couple.GetProductionCuts()->GetProductionCuts()) {
      out << ' ' << cut;
    }
  }

  /// Everything that shapes a sub-shower, as Geant4 has it, apart from the sizes of cells, which do not.
  std::string describePhysics(const Slabs& slabs) {
    std::ostringstream out;
    out.precision(12);
    out << G4VERSION_TAG << dd4hep::versionString() << CALOGRAIN_SOURCE_HASH;
    out << slabs.halfX() << ' ' << slabs.halfY() << ' ' << slabs.periodic();
    std::set<const G4MaterialCutsCouple*> seen;
    for (const Slabs::Slab& slab : slabs.all()) {
      out << ' ' << slab.zHigh - slab.zLow << ' ' << slab.layer << slab.sensitive
          << slab.couple->GetMaterial()->GetName();
      if (seen.insert(slab.couple).second) {
        describeMedium(out, *slab.couple);
      }
    }
    describeMedium(out, *slabs[Slabs::outside].couple);
    G4EmParameters::Instance()->StreamInfo(out);
    return out.str();
  }

} // namespace

/// Takes each primary from Geant4's event manager, and tracks its whole shower.
class StackTracking::Manager : public G4VTrackingManager {
public:
  Manager(const StackLayout& layout, dd4hep::Readout readout, HitMap& hits, const Origins& origins)
      : slabs(layout), scorer(slabs, CellGrid(layout, readout, hits)), m_hits(hits), m_origins(origins) {}

  void HandOverOneTrack(G4Track* primary) override {
    const int slab = slabs.locate(primary->GetPosition());
    if (slab == Slabs::gone) {
      dd4hep::except("calograin", "The primary particle starts outside the world. Move the gun.");
    }
    // ddsim always installs its particle handler, which frees a primary twice unless it has seen it tracked.
    G4UserTrackingAction& handler = *G4EventManager::GetEventManager()->GetUserTrackingAction();
    primary->SetVertexPosition(primary->GetPosition());
    primary->SetTouchableHandle(stepper.touchable());
    handler.PreUserTrackingAction(primary);
    handler.PostUserTrackingAction(primary);

    m_hits.setPrimary(m_origins.ofCurrentTrack());
    scorer.offerBelow = scorer.library ? replayBelow(primary->GetKineticEnergy()) : 0;
    G4TrackVector decayProducts = stepper.shower(primary, slabs, slab, scorer);
    G4EventManager::GetEventManager()->StackTracks(&decayProducts);
  }

  Slabs slabs;
  Scorer scorer;
  Stepper stepper;

private:
  HitMap& m_hits;
  const Origins& m_origins;
};

StackTracking::StackTracking(dd4hep::sim::Geant4Context* context, const std::string& name)
    : Geant4RunAction(context, name) {
  declareProperty("ObstacleHex", m_obstacleHex);
  declareProperty("Fast", m_fast);
  declareProperty("CacheHex", m_cacheHex);
  declareProperty("SettingsHex", m_settingsHex);
  declareProperty("LibraryBytes", m_libraryBytes);
  eventAction().callAtBegin(this, &StackTracking::openLibrary);
}

StackTracking::~StackTracking() = default;

std::string StackTracking::obstacle() const {
  if (const std::string reason = stackObstacle(context()->detectorDescription()); !reason.empty()) {
    return reason;
  }
  return m_obstacleHex.empty() ? Stepper::obstacle() : fromHex(m_obstacleHex);
}

void StackTracking::begin(const G4Run*) {
  dd4hep::Detector& description = context()->detectorDescription();
  if (description.fields().empty()) {
    G4TransportationManager::GetTransportationManager()->GetFieldManager()->SetDetectorField(nullptr);
  }
  if (const std::string reason = obstacle(); !reason.empty()) {
    if (m_fast) {
      except("The sub-shower library cannot be used, because %s. Simulate without it.", reason.c_str());
    }
    std::printf("calograin: Geant4's own tracking is used, because %s\n", reason.c_str());
    return;
  }
  const dd4hep::DetElement stack = findStack(description);
  const dd4hep::Readout readout = description.sensitiveDetector(stack.name()).readout();
  m_manager = std::make_unique<Manager>(*stackLayout(stack), readout, SharedStepAction::of(stack.name()).hits(),
                                        Origins::of(*context()));
  setTrackingManager(m_manager.get());
  m_used = true;
}

void StackTracking::end(const G4Run*) {
  if (m_manager) {
    setTrackingManager(nullptr);
    m_manager.reset();
  }
}

// The gun knows its particle, and can draw directions, only within an event.
void StackTracking::openLibrary(const G4Event*) {
  if (!m_fast || m_manager->scorer.library) {
    return;
  }
  const auto* gun = dynamic_cast<const Gun*>(context()->kernel().generatorAction().get("Gun"));
  if (gun == nullptr) {
    except("The sub-shower library is built from the particle gun's beam. Use the gun, or simulate without it.");
  }
  m_libraryKey = hexHash(describePhysics(m_manager->slabs) + fromHex(m_settingsHex) +
                         gun->particle().GetParticleName() + std::to_string(m_libraryBytes));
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
      recordLibrary(path, m_manager->stepper, m_manager->slabs, *gun, m_libraryBytes);
      G4Random::getTheEngine()->get(eventStream);
    }
  }
  m_manager->scorer.library = std::make_unique<Library>(path);
}

} // namespace calograin

namespace dd4hep::sim {
using CalograinTracking = calograin::StackTracking;
}
DECLARE_GEANT4ACTION(CalograinTracking)
