#include "geometry/Placements.h"
#include "simulation/RandomStream.h"

#include <DDG4/Factories.h>
#include <DDG4/Geant4GeneratorAction.h>
#include <DDG4/Geant4Kernel.h>

#include <G4Event.hh>

namespace calograin {

/// The first generator action: it gives each event its own random numbers.
class EventStream : public dd4hep::sim::Geant4GeneratorAction {
public:
  EventStream(dd4hep::sim::Geant4Context* context, const std::string& name) : Geant4GeneratorAction(context, name) {
    declareProperty("Seed", m_seed);
    declareProperty("FirstEvent", m_firstEvent);
    declareProperty("QuickEngine", m_quickEngine);
    // Every job makes this action, after the geometry is built and before Geant4 gets it.
    resolvePlacements(context->detectorDescription());
    context->kernel().register_configure([this] {
      if (m_quickEngine) {
        // Geant4 may draw from it until the process ends.
        G4Random::setTheEngine(new Xoshiro);
      }
    });
  }

  void operator()(G4Event* event) override {
    selectRandomStream(Purpose::sample, m_seed, m_firstEvent + event->GetEventID());
  }

private:
  long m_seed = 0;
  long m_firstEvent = 0;
  bool m_quickEngine = false;
};

} // namespace calograin

namespace dd4hep::sim {
using CalograinEventStream = calograin::EventStream;
}
DECLARE_GEANT4ACTION(CalograinEventStream)
