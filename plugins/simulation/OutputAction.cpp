#include "edm/Writer.h"
#include "geometry/Description.h"
#include "simulation/Hex.h"
#include "simulation/HitWriter.h"
#include "simulation/SharedStepAction.h"
#include "simulation/Tracking.h"

#include <DDG4/Factories.h>
#include <DDG4/Geant4Data.h>
#include <DDG4/Geant4Kernel.h>
#include <DDG4/Geant4OutputAction.h>
#include <DDG4/Geant4Particle.h>
#include <DDG4/Geant4Primary.h>

#include <G4Event.hh>
#include <G4Version.hh>
#include <TROOT.h>

#include <boost/algorithm/string/predicate.hpp>

#include <chrono>
#include <cstdio>
#include <optional>

namespace calograin {

using namespace dd4hep::sim;

/// Writes the event header, the particles and the hits as EDM4hep, with the encodings, the geometry's
/// description and the provenance as metadata.
class OutputAction : public Geant4OutputAction {
public:
  OutputAction(Geant4Context* context, const std::string& name) : Geant4OutputAction(context, name) {
    declareProperty("RunNumber", m_runNumber);
    declareProperty("FirstEvent", m_firstEvent);
    declareProperty("TimeEdges", m_timeBins.edges);
    declareProperty("FineTimes", m_timeBins.fine);
    declareProperty("Everything", m_everything);
    declareProperty("ProvenanceHex", m_provenanceHex);
    declareProperty("OutputHex", m_outputHex);
  }

  void beginRun(const G4Run*) override {
    if (m_writer || m_finished) {
      except("One job writes one run. Start ddsim again for another.");
    }
    m_writer = std::make_unique<Writer>(fromHex(m_outputHex));
    m_writer->addCollection("EventHeader", "EventHeader");
    m_particles.emplace(*m_writer);
  }

  void saveEvent(OutputContext<G4Event>& event) override {
    if (event.context->IsAborted()) {
      except("Geant4 aborted event %d, so its hits are incomplete.", event.context->GetEventID());
    }
    auto& header = m_writer->items<edm4hep::EventHeaderData>("EventHeader").emplace_back();
    header.eventNumber = m_firstEvent + m_events;
    header.runNumber = m_runNumber;
    header.weight = 1;
    const auto* generated = context()->event().extension<Geant4PrimaryInteraction>();
    m_particles->save(history() != nullptr ? history()->particles() : generated->particles, history() != nullptr);
  }

  void saveCollection(OutputContext<G4Event>&, G4VHitsCollection* any) override {
    auto* collection = dynamic_cast<Geant4HitCollection*>(any);
    if (collection != nullptr && holds(*collection, typeid(Geant4Calorimeter::Hit))) {
      saveCalorimeter(*collection);
    } else if (collection != nullptr && holds(*collection, typeid(Geant4Tracker::Hit))) {
      saveTracker(*collection);
    } else {
      const std::type_info& type = collection != nullptr ? collection->type().type() : typeid(*any);
      except("The hits of %s are of the class %s, which derives from neither of DD4hep's hit classes. Only the "
             "detector's own output plugin can write them: set it as SIM.outputConfig.userOutputPlugin, and run ddsim.",
             any->GetName().c_str(), dd4hep::typeName(type).c_str());
    }
  }

  void commit(OutputContext<G4Event>&) override {
    m_writer->fill();
    ++m_events;
    if (const auto now = std::chrono::steady_clock::now(); now > m_nextReport) {
      std::printf("calograin: %ld events done\n", m_events);
      std::fflush(stdout);
      m_nextReport = now + std::chrono::seconds(1);
    }
  }

  void endRun(const G4Run*) override {
    const nlohmann::json geometry = describe(context()->detectorDescription());
    auto provenance = nlohmann::json::parse(fromHex(m_provenanceHex));
    provenance["geometry_fingerprint"] = geometry["fingerprint"];
    provenance["versions"] = {{"calograin", CALOGRAIN_VERSION},
                              {"plugins", CALOGRAIN_SOURCE_HASH},
                              {"dd4hep", dd4hep::versionString()},
                              {"geant4", std::to_string(G4VERSION_NUMBER / 100) + "." +
                                             std::to_string(G4VERSION_NUMBER / 10 % 10) + "." +
                                             std::to_string(G4VERSION_NUMBER % 10)},
                              {"root", gROOT->GetVersion()}};
    const auto* tracking = dynamic_cast<Tracking*>(context()->kernel().globalAction("Tracking", false));
    provenance["tracking"] = tracking != nullptr && tracking->used() ? "stack" : "geant4";
    provenance["kind"] = tracking != nullptr && !tracking->libraryKey().empty() ? "library" : "full";
    if (provenance["kind"] == "library") {
      provenance["library"] = tracking->libraryKey();
    }
    if (tracking != nullptr && !tracking->withoutLibrary().empty()) {
      provenance["without_library"] = tracking->withoutLibrary();
    }
    if (const double skipped = SharedStepAction::skippedEnergy(); skipped > 0) {
      provenance["skipped_gev"] = skipped / CLHEP::GeV;
      warning("%g GeV were left out, in steps for which a segmentation has no cell.", skipped / CLHEP::GeV);
    }
    m_metadata["calograin__geometry"] = {geometry.dump()};
    m_metadata["calograin__provenance"] = {provenance.dump()};
    m_writer->close(m_metadata);
    m_writer.reset();
    m_finished = true;
  }

private:
  /// Null where only the generator's particles are written.
  const Geant4ParticleMap* history() const { return m_everything ? m_truth : nullptr; }

  /// Notes a collection's encoding. Returns true the first time.
  bool isNew(const Geant4HitCollection& collection) {
    const std::string key = collection.GetName() + "__CellIDEncoding";
    if (m_metadata.contains(key)) {
      return false;
    }
    m_metadata[key] = {collection.sensitive()->sensitiveDetector().readout().idSpec().fieldDescription()};
    return true;
  }

  void saveCalorimeter(Geant4HitCollection& collection) {
    const std::string name = collection.GetName();
    if (isNew(collection)) {
      m_calorimeters.try_emplace(name, *m_writer, name, m_timeBins, *m_particles, Origins::of(*context()));
    }
    auto* ours = dynamic_cast<SharedStepAction*>(collection.sensitive());
    if (ours != nullptr && !ours->keepsSteps()) {
      m_calorimeters.at(name).save(ours->hits());
    } else {
      m_calorimeters.at(name).save(collection);
    }
  }

  /// A calorimeter whose own action makes tracker hits is written whatever the content.
  void saveTracker(Geant4HitCollection& collection) {
    const std::string type = collection.sensitive()->sensitiveDetector().type();
    if (!m_everything && boost::algorithm::icontains(type, "tracker")) {
      return;
    }
    if (isNew(collection)) {
      m_writer->addCollection(collection.GetName(), "SimTrackerHit");
    }
    saveTrackerHits(*m_writer, collection, *m_particles, Origins::of(*context()), history());
  }

  int m_runNumber = 0;
  long m_firstEvent = 0;
  TimeBins m_timeBins;
  /// Also the trackers' hits and the particles that Geant4 made.
  bool m_everything = false;
  std::string m_provenanceHex;
  std::string m_outputHex;

  std::unique_ptr<Writer> m_writer;
  std::map<std::string, std::vector<std::string>> m_metadata;
  std::optional<ParticleWriter> m_particles;
  std::map<std::string, CalorimeterHitWriter> m_calorimeters;
  long m_events = 0;
  bool m_finished = false;
  std::chrono::steady_clock::time_point m_nextReport;
};

} // namespace calograin

namespace dd4hep::sim {
using CalograinOutput = calograin::OutputAction;
}
DECLARE_GEANT4ACTION(CalograinOutput)
