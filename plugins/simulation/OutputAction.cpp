#include "edm/Writer.h"
#include "geometry/Description.h"
#include "simulation/Hex.h"
#include "simulation/SharedStepAction.h"
#include "simulation/StackTracking.h"

#include <DDG4/Factories.h>
#include <DDG4/Geant4Data.h>
#include <DDG4/Geant4Kernel.h>
#include <DDG4/Geant4OutputAction.h>
#include <DDG4/Geant4Particle.h>
#include <DDG4/Geant4Primary.h>

#include <G4Event.hh>
#include <G4Version.hh>
#include <TROOT.h>

#include <chrono>
#include <cstdio>

namespace calograin {

using namespace dd4hep::sim;

/// Writes the event header, the primaries and the calorimeter hits as EDM4hep, with the encodings, the geometry's
/// description and the provenance as metadata.
class OutputAction : public Geant4OutputAction {
public:
  OutputAction(Geant4Context* context, const std::string& name) : Geant4OutputAction(context, name) {
    declareProperty("RunNumber", m_runNumber);
    declareProperty("FirstEvent", m_firstEvent);
    declareProperty("TimeEdges", m_timeEdges);
    declareProperty("ProvenanceHex", m_provenanceHex);
    declareProperty("OutputHex", m_outputHex);
  }

  void beginRun(const G4Run*) override {
    if (m_writer || m_finished) {
      except("One job writes one run. Start ddsim again for another.");
    }
    m_writer = std::make_unique<Writer>(fromHex(m_outputHex));
    m_writer->addCollection("EventHeader", "EventHeader");
    m_writer->addCollection("MCParticles", "MCParticle");
    m_foreignHits.setTimeEdges(m_timeEdges);
  }

  void saveEvent(OutputContext<G4Event>& event) override {
    if (event.context->IsAborted()) {
      except("Geant4 aborted event %d, so its hits are incomplete.", event.context->GetEventID());
    }
    auto& header = m_writer->items<edm4hep::EventHeaderData>("EventHeader").emplace_back();
    header.eventNumber = m_firstEvent + event.context->GetEventID();
    header.runNumber = m_runNumber;
    header.weight = 1;
    for (const auto& [id, primary] : context()->event().extension<Geant4PrimaryInteraction>()->particles) {
      auto& particle = m_writer->items<edm4hep::MCParticleData>("MCParticles").emplace_back();
      particle.PDG = primary->pdgID;
      particle.generatorStatus =
          primary->genStatus != 0 ? primary->genStatus : (primary->status & G4PARTICLE_GEN_STABLE) != 0;
      particle.charge = primary->charge / 3.F;
      particle.time = static_cast<float>(primary->time / CLHEP::ns);
      particle.mass = primary->mass / CLHEP::GeV;
      particle.vertex = {primary->vsx / CLHEP::mm, primary->vsy / CLHEP::mm, primary->vsz / CLHEP::mm};
      particle.momentum = {primary->psx / CLHEP::GeV, primary->psy / CLHEP::GeV, primary->psz / CLHEP::GeV};
      particle.helicity = unknownHelicity;
    }
  }

  void saveCollection(OutputContext<G4Event>&, G4VHitsCollection* any) override {
    auto* collection = dynamic_cast<Geant4HitCollection*>(any);
    if (collection == nullptr || collection->type().type() != typeid(Geant4Calorimeter::Hit)) {
      return;
    }
    const std::string name = collection->GetName();
    const std::string encoding = collection->sensitive()->sensitiveDetector().readout().idSpec().fieldDescription();
    if (m_metadata.try_emplace(name + "__CellIDEncoding", 1, encoding).second) {
      m_writer->addCollection(name, "SimCalorimeterHit");
      if (!m_timeEdges.empty()) {
        m_writer->addCollection(name + "Contributions", "CaloHitContribution");
      }
    }
    auto* ours = dynamic_cast<SharedStepAction*>(collection->sensitive());
    saveHits(name, ours != nullptr ? ours->hits() : gather(*collection));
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
    const auto* tracking = dynamic_cast<StackTracking*>(context()->kernel().globalAction("Tracking", false));
    provenance["tracking"] = tracking != nullptr && tracking->used() ? "stack" : "geant4";
    provenance["kind"] = tracking != nullptr && !tracking->libraryKey().empty() ? "library" : "full";
    if (provenance["kind"] == "library") {
      provenance["library"] = tracking->libraryKey();
    }
    m_metadata["calograin__geometry"] = {geometry.dump()};
    m_metadata["calograin__provenance"] = {provenance.dump()};
    m_writer->close(m_metadata);
    m_writer.reset();
    m_finished = true;
  }

private:
  static constexpr int unknownHelicity = 9;

  /// The hits of another sensitive action, such as ddsim's own.
  HitMap& gather(Geant4HitCollection& collection) {
    m_foreignHits.clear();
    for (const auto* hit : collection.getHits<Geant4Calorimeter::Hit>()) {
      for (const auto& part : hit->truth) {
        m_foreignHits.add(hit->cellID, part.deposit, part.time, [&] {
          return std::array{float(hit->position.x()), float(hit->position.y()), float(hit->position.z())};
        });
      }
    }
    return m_foreignHits;
  }

  void saveHits(const std::string& name, HitMap& map) {
    auto& hits = m_writer->items<edm4hep::SimCalorimeterHitData>(name);
    const auto parts = map.sorted();
    for (std::size_t first = 0, last = 0; first < parts.size(); first = last) {
      double energy = 0;
      for (; last < parts.size() && parts[last].cellID == parts[first].cellID; ++last) {
        energy += parts[last].energy;
      }
      auto& hit = hits.emplace_back();
      hit.cellID = parts[first].cellID;
      hit.energy = static_cast<float>(energy / CLHEP::GeV);
      hit.position = {parts[first].position[0], parts[first].position[1], parts[first].position[2]};
      if (!m_timeEdges.empty()) {
        saveTimeBins(name, parts.subspan(first, last - first), hit);
      }
    }
  }

  /// A time bin is stored as a contribution, at its energy-weighted mean time.
  void saveTimeBins(const std::string& name, std::span<const HitMap::Hit> bins, edm4hep::SimCalorimeterHitData& hit) {
    const std::string target = name + "Contributions";
    auto& contributions = m_writer->items<edm4hep::CaloHitContributionData>(target);
    auto& links = m_writer->items<podio::ObjectID>("_" + name + "_contributions");
    auto& particles = m_writer->items<podio::ObjectID>("_" + target + "_particle");
    hit.contributions_begin = links.size();
    for (const HitMap::Hit& bin : bins) {
      links.push_back({static_cast<int>(contributions.size()), collectionID(target)});
      particles.push_back({0, collectionID("MCParticles")});
      auto& contribution = contributions.emplace_back();
      contribution.energy = static_cast<float>(bin.energy / CLHEP::GeV);
      contribution.time = static_cast<float>(bin.weightedTime / bin.energy / CLHEP::ns);
    }
    hit.contributions_end = links.size();
  }

  int m_runNumber = 0;
  long m_firstEvent = 0;
  std::vector<double> m_timeEdges;
  std::string m_provenanceHex;
  std::string m_outputHex;

  std::unique_ptr<Writer> m_writer;
  std::map<std::string, std::vector<std::string>> m_metadata;
  HitMap m_foreignHits;
  long m_events = 0;
  bool m_finished = false;
  std::chrono::steady_clock::time_point m_nextReport;
};

} // namespace calograin

namespace dd4hep::sim {
using CalograinOutput = calograin::OutputAction;
}
DECLARE_GEANT4ACTION(CalograinOutput)
