#pragma once

#include "simulation/HitMap.h"
#include "simulation/Origins.h"
#include "simulation/ParticleWriter.h"

#include <DDG4/Geant4Data.h>
#include <DDG4/Geant4HitCollection.h>

namespace calograin {

/// Whether a collection's hits are of this class, or of one derived from it.
bool holds(const dd4hep::sim::Geant4HitCollection& collection, const std::type_info& hitClass);

/// Writes one collection of calorimeter hits, with their contributions where times are kept.
class CalorimeterHitWriter {
public:
  CalorimeterHitWriter(Writer& writer, const std::string& name, const TimeBins& bins, const ParticleWriter& particles,
                       const Origins& origins);

  /// Our own hits. Each primary and time bin gives a contribution, at its energy-weighted mean time.
  void save(HitMap& map);

  /// DD4hep's hit objects, with the energy that they state. Their contributions stay as they are, unless there are
  /// time edges to group them by.
  void save(dd4hep::sim::Geant4HitCollection& collection);

private:
  void addHit(std::uint64_t cellID, double energy, const std::array<float, 3>& position);
  /// Adds to the last hit.
  edm4hep::CaloHitContributionData& addContribution(int primary, double energy, double time);
  void addSteps(const dd4hep::sim::Geant4Calorimeter::Hit& hit, bool detailed);
  void addTimeBins(const dd4hep::sim::Geant4Calorimeter::Hit& hit);

  TimeBins m_bins;
  const ParticleWriter& m_particles;
  const Origins& m_origins;
  std::uint32_t m_contributionsID = 0;
  /// The writer's columns.
  std::vector<edm4hep::SimCalorimeterHitData>* m_hits = nullptr;
  std::vector<edm4hep::CaloHitContributionData>* m_contributions = nullptr;
  std::vector<podio::ObjectID>* m_hitToContributions = nullptr;
  std::vector<podio::ObjectID>* m_contributionToParticle = nullptr;
};

/// Writes DD4hep's tracker hits. Each points at its own particle if `history` has it, or else at its primary.
void saveTrackerHits(Writer& writer, dd4hep::sim::Geant4HitCollection& collection, const ParticleWriter& particles,
                     const Origins& origins, const dd4hep::sim::Geant4ParticleMap* history);

} // namespace calograin
