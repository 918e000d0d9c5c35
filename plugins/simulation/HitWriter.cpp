#include "simulation/HitWriter.h"

#include <DDG4/Geant4SensDetAction.h>

#include <map>

namespace calograin {
namespace {

  using namespace dd4hep::sim;

  /// The flag in a tracker hit's quality for a hit whose own particle was not kept.
  constexpr int producedBySecondary = 1 << 30;

  /// Says whether a collection's hits are of the class `base` or derive from it, and moves `hit` to that part of one.
  /// Unlike dynamic_cast this needs no object, so it can tell for an empty collection too.
  bool toBaseClass(const std::type_info& base, const Geant4HitCollection& collection, void*& hit) {
    return base.__do_catch(&collection.type().type(), &hit, 1);
  }

  /// The hits as their base class `Hit`.
  template <class Hit>
  std::vector<const Hit*> hitsOf(Geant4HitCollection& collection) {
    std::vector<const Hit*> hits;
    for (std::size_t i = 0; i < collection.GetSize(); ++i) {
      void* hit = collection.hit(i).data();
      toBaseClass(typeid(Hit), collection, hit);
      hits.push_back(static_cast<const Hit*>(hit));
    }
    return hits;
  }

  edm4hep::Vector3f inUnit(double x, double y, double z, double unit) {
    return {static_cast<float>(x / unit), static_cast<float>(y / unit), static_cast<float>(z / unit)};
  }

} // namespace

bool holds(const Geant4HitCollection& collection, const std::type_info& hitClass) {
  void* none = nullptr;
  return toBaseClass(hitClass, collection, none);
}

CalorimeterHitWriter::CalorimeterHitWriter(Writer& writer, const std::string& name, const TimeBins& bins,
                                           const ParticleWriter& particles, const Origins& origins)
    : m_bins(bins), m_particles(particles), m_origins(origins) {
  writer.addCollection(name, "SimCalorimeterHit");
  m_hits = &writer.items<edm4hep::SimCalorimeterHitData>(name);
  if (m_bins.keepsTimes()) {
    const std::string contributions = name + "Contributions";
    writer.addCollection(contributions, "CaloHitContribution");
    m_contributionsID = collectionID(contributions);
    m_contributions = &writer.items<edm4hep::CaloHitContributionData>(contributions);
    m_hitToContributions = &writer.items<podio::ObjectID>("_" + name + "_contributions");
    m_contributionToParticle = &writer.items<podio::ObjectID>("_" + contributions + "_particle");
  }
}

void CalorimeterHitWriter::save(HitMap& map) {
  const auto parts = map.sorted();
  for (std::size_t first = 0, last = 0; first < parts.size(); first = last) {
    double energy = 0;
    for (; last < parts.size() && parts[last].cellID == parts[first].cellID; ++last) {
      energy += parts[last].energy;
    }
    addHit(parts[first].cellID, energy, parts[first].position);
    if (m_bins.keepsTimes()) {
      for (const HitMap::Hit& part : parts.subspan(first, last - first)) {
        addContribution(map.primaryOf(part), part.energy, part.meanTime());
      }
    }
  }
}

void CalorimeterHitWriter::save(Geant4HitCollection& collection) {
  auto hits = hitsOf<Geant4Calorimeter::Hit>(collection);
  std::ranges::stable_sort(hits, {}, [](const auto* hit) { return static_cast<std::uint64_t>(hit->cellID); });
  const bool detailed = collection.sensitive()->hitCreationMode() == Geant4Sensitive::DETAILED_MODE;
  for (const auto* hit : hits) {
    const auto& at = hit->position;
    addHit(hit->cellID, hit->energyDeposit, {float(at.x()), float(at.y()), float(at.z())});
    if (!m_bins.edges.empty()) {
      addTimeBins(*hit);
    } else if (m_bins.keepsTimes()) {
      addSteps(*hit, detailed);
    }
  }
}

void CalorimeterHitWriter::addHit(std::uint64_t cellID, double energy, const std::array<float, 3>& position) {
  auto& hit = m_hits->emplace_back();
  hit.cellID = cellID;
  hit.energy = static_cast<float>(energy / CLHEP::GeV);
  hit.position = {position[0], position[1], position[2]};
  if (m_bins.keepsTimes()) {
    hit.contributions_begin = hit.contributions_end = m_hitToContributions->size();
  }
}

edm4hep::CaloHitContributionData& CalorimeterHitWriter::addContribution(int primary, double energy, double time) {
  m_hitToContributions->push_back({static_cast<int>(m_contributions->size()), m_contributionsID});
  ++m_hits->back().contributions_end;
  m_contributionToParticle->push_back(m_particles.reference(primary));
  auto& contribution = m_contributions->emplace_back();
  contribution.energy = static_cast<float>(energy / CLHEP::GeV);
  contribution.time = static_cast<float>(time / CLHEP::ns);
  return contribution;
}

void CalorimeterHitWriter::addSteps(const Geant4Calorimeter::Hit& hit, bool detailed) {
  for (const auto& step : hit.truth) {
    auto& contribution = addContribution(m_origins.ofTrack(step.trackID), step.deposit, step.time);
    if (detailed) {
      contribution.PDG = step.pdgID;
      contribution.stepPosition = inUnit(step.x, step.y, step.z, CLHEP::mm);
      contribution.stepLength = static_cast<float>(step.length / CLHEP::mm);
    }
  }
}

void CalorimeterHitWriter::addTimeBins(const Geant4Calorimeter::Hit& hit) {
  struct Sum {
    double energy = 0;
    double weightedTime = 0;
  };
  std::map<std::pair<int, int>, Sum> byPrimaryAndBin;
  for (const auto& step : hit.truth) {
    if (step.deposit > 0) {
      Sum& sum = byPrimaryAndBin[{m_origins.ofTrack(step.trackID), m_bins.of(step.time)}];
      sum.energy += step.deposit;
      sum.weightedTime += step.deposit * step.time;
    }
  }
  for (const auto& [key, sum] : byPrimaryAndBin) {
    addContribution(key.first, sum.energy, sum.weightedTime / sum.energy);
  }
}

void saveTrackerHits(Writer& writer, Geant4HitCollection& collection, const ParticleWriter& particles,
                     const Origins& origins, const Geant4ParticleMap* history) {
  const std::string name = collection.GetName();
  auto& written = writer.items<edm4hep::SimTrackerHitData>(name);
  auto& hitToParticle = writer.items<podio::ObjectID>("_" + name + "_particle");
  for (const auto* hit : hitsOf<Geant4Tracker::Hit>(collection)) {
    auto& out = written.emplace_back();
    out.cellID = hit->cellID;
    out.eDep = static_cast<float>(hit->energyDeposit / CLHEP::GeV);
    out.time = static_cast<float>(hit->truth.time / CLHEP::ns);
    out.pathLength = static_cast<float>(hit->length / CLHEP::mm);
    out.position = {hit->position.x() / CLHEP::mm, hit->position.y() / CLHEP::mm, hit->position.z() / CLHEP::mm};
    out.momentum = inUnit(hit->momentum.x(), hit->momentum.y(), hit->momentum.z(), CLHEP::GeV);

    const int track = hit->truth.trackID;
    const int particle = history != nullptr ? history->particleID(track) : origins.ofTrack(track);
    hitToParticle.push_back(particles.reference(particle));
    if (particle != Origins::unknown) {
      const int ownTrack =
          history != nullptr ? history->particles().at(particle)->originalG4ID : origins.trackOf(particle);
      out.quality = ownTrack == track ? 0 : producedBySecondary;
    }
  }
}

} // namespace calograin
