#include "gaudi/Copies.h"
#include "gaudi/HitsAlgorithm.h"
#include "gaudi/Recording.h"

#include <calograin/Calibrator.h>

#include <Gaudi/Accumulators.h>
#include <edm4hep/ClusterMCParticleLinkCollection.h>
#include <edm4hep/RecoMCParticleLinkCollection.h>

#include <atomic>
#include <limits>

namespace {

using calograin::Several;
using calograin::shapeNamesKey;
using calograin::Task;
using Clusters = edm4hep::ClusterCollection;
using Hits = edm4hep::CalorimeterHitCollection;
using Particles = edm4hep::ReconstructedParticleCollection;
using ClusterLinks = edm4hep::ClusterMCParticleLinkCollection;
using ParticleLinks = edm4hep::RecoMCParticleLinkCollection;
using Truth = edm4hep::MCParticleCollection;
using Outputs = std::tuple<Clusters, std::vector<Particles>, std::vector<ClusterLinks>, std::vector<ParticleLinks>>;
using Signature = Outputs(const Clusters&, const Several<Hits>&, const Several<Particles>&,
                          const Several<ClusterLinks>&, const Several<ParticleLinks>&, const Several<Truth>&);

/// Sorts a cluster's hits by collection. Hits that were made in the same job have no collection ID to go by.
class HitSorter {
public:
  explicit HitSorter(const Several<Hits>& collections) : m_count(collections.size()) {
    for (std::size_t i = 0; i < collections.size(); ++i) {
      for (const auto& hit : *collections[i]) {
        m_places.emplace(hit, i);
      }
    }
  }

  calograin::Cluster operator()(const edm4hep::Cluster& cluster, std::optional<int> pdg) const {
    calograin::Cluster sorted{pdg, std::vector<std::vector<calograin::Hit>>(m_count), {}};
    for (const auto& hit : cluster.getHits()) {
      const auto place = m_places.find(hit);
      auto& list = place == m_places.end() ? sorted.others : sorted.hits[place->second];
      // A hit whose collection was dropped still counts, though its energy is unknown.
      list.push_back(hit.isAvailable() ? calograin::toHit(hit) : calograin::Hit{});
    }
    return sorted;
  }

private:
  std::size_t m_count;
  std::unordered_map<edm4hep::CalorimeterHit, std::size_t> m_places;
};

/// The PDG code of the first particle that has each cluster.
std::unordered_map<edm4hep::Cluster, int> identify(const Clusters& clusters, const Particles& particles) {
  std::unordered_map<edm4hep::Cluster, int> codes;
  for (const auto& particle : particles) {
    for (const auto& cluster : particle.getClusters()) {
      codes.emplace(cluster, particle.getPDG());
    }
  }
  const auto isIdentified = [&](const edm4hep::Cluster& cluster) { return codes.contains(cluster); };
  if (!codes.empty() && std::none_of(clusters.begin(), clusters.end(), isIdentified)) {
    throw std::runtime_error("Particles is not made of Clusters. Name the particles that are.");
  }
  return codes;
}

} // namespace

/// Copies clusters with the energy, the axis and the identity from the models that cover each, and writes the particles
/// and the truth links that point at them again. An energy model leaves the old energy as the shape parameter "rawE".
class CalograinRecalibrate final : public calograin::EstimatorAlgorithm<k4FWCore::MultiTransformer<Signature>> {
public:
  CalograinRecalibrate(const std::string& name, ISvcLocator* locator)
      : EstimatorAlgorithm(name, locator,
                           {KeyValues("Clusters", {"PandoraClusters"}), KeyValues("Hits", {}),
                            KeyValues("Particles", {}), KeyValues("ClusterLinks", {}), KeyValues("ParticleLinks", {}),
                            KeyValues("Primaries", {})},
                           {KeyValues("Output", {"CalograinClusters"}), KeyValues("OutputParticles", {}),
                            KeyValues("OutputClusterLinks", {}), KeyValues("OutputParticleLinks", {})}) {}

  Outputs operator()(const Clusters& originals, const Several<Hits>& hits, const Several<Particles>& particles,
                     const Several<ClusterLinks>& clusterLinks, const Several<ParticleLinks>& particleLinks,
                     const Several<Truth>& truth) const override {
    std::unordered_map<edm4hep::Cluster, int> codes;
    if (particles.empty()) {
      m_calibrator->checkUnidentified(calograin::toPrimaries(truth));
    } else {
      codes = identify(originals, *particles.front());
    }

    const HitSorter sort(hits);
    Clusters clusters;
    calograin::NewClusters made;
    for (const auto& original : originals) {
      const auto pdg = particles.empty() ? std::nullopt : std::optional(codes[original]);
      const calograin::Findings findings = m_calibrator->find(sort(original, pdg));
      const edm4hep::MutableCluster cluster = recalibrated(original, findings);
      clusters.push_back(cluster);
      made.copies.add(original, cluster);
      if (findings.energy) {
        made.covered.insert(original);
      }
      m_covered += findings.energy || findings.axis || findings.identity;
    }

    std::vector<Particles> newParticles;
    calograin::Copies<edm4hep::ReconstructedParticle> particleCopies;
    for (const Particles* collection : particles) {
      newParticles.push_back(calograin::copyParticles(*collection, made, particleCopies));
    }
    return {std::move(clusters), std::move(newParticles), calograin::copyLinks(clusterLinks, made.copies),
            calograin::copyLinks(particleLinks, particleCopies)};
  }

  /// Only the events tell how many shape parameters have no name, and this comes before the metadata is written.
  StatusCode stop() override {
    publishShapeNames();
    return EstimatorAlgorithm::stop();
  }

private:
  static constexpr std::size_t unknown = std::numeric_limits<std::size_t>::max();

  void prepare(std::vector<calograin::Source> sources, const calograin::Allowed& allowed) override {
    requireOneEach("Particles", "OutputParticles");
    requireOneEach("ClusterLinks", "OutputClusterLinks");
    requireOneEach("ParticleLinks", "OutputParticleLinks");
    const std::size_t particles = inputLocations("Particles").size();
    if (particles > 1 || (particles == 0 && !inputLocations("ParticleLinks").empty())) {
      throw std::runtime_error("Particles takes one collection, and ParticleLinks needs it.");
    }
    m_calibrator.emplace(models(), declared(std::move(sources)), allowed);
    if (particles == 0) {
      m_calibrator->checkUnidentified({});
      warning() << "With no Particles, every cluster is taken for the models' kind of particle." << endmsg;
    }

    m_namedAtStart = existingShapeNames().size();
    // With no names at all, a later algorithm would take our first name for that of the first parameter.
    if (m_namedAtStart > 0) {
      publishShapeNames();
    }
  }

  /// An earlier algorithm of the job may publish its names only when it stops, so they are read anew each time.
  std::vector<std::string> existingShapeNames() const {
    if (!m_shapeNames.empty()) {
      return m_shapeNames;
    }
    const std::string key = shapeNamesKey(inputLocations("Clusters").at(0));
    return k4FWCore::getParameter<std::vector<std::string>>(key, this).value_or(std::vector<std::string>());
  }

  void publishShapeNames() const {
    std::vector<std::string> names = existingShapeNames();
    if (m_shapeCount != unknown) {
      names.resize(std::min<std::size_t>(names.size(), m_shapeCount));
      while (names.size() < m_shapeCount) {
        names.push_back(std::format("unnamed{}", names.size()));
      }
    }
    if (m_calibrator->has(Task::energy)) {
      names.emplace_back("rawE");
    }
    if (names = m_calibrator->shapeNames(std::move(names)); !names.empty()) {
      k4FWCore::putParameter(shapeNamesKey(outputLocations("Output").at(0)), names, this);
    }
  }

  /// What is appended must have the same place in every cluster, which the job's first cluster settles.
  void padShapeParameters(edm4hep::MutableCluster& cluster) const {
    std::size_t unsettled = unknown;
    m_shapeCount.compare_exchange_strong(unsettled, std::max(m_namedAtStart, cluster.shapeParameters_size()));
    if (cluster.shapeParameters_size() > m_shapeCount) {
      throw std::runtime_error(std::format("A cluster has {} shape parameters, and an earlier one had fewer. Name them "
                                           "all in ShapeParameterNames.",
                                           cluster.shapeParameters_size()));
    }
    while (cluster.shapeParameters_size() < m_shapeCount) {
      cluster.addToShapeParameters(calograin::noValue);
    }
  }

  edm4hep::MutableCluster recalibrated(const edm4hep::Cluster& original, const calograin::Findings& findings) const {
    auto cluster = original.clone();
    if (m_calibrator->has(Task::energy) || m_calibrator->has(Task::identity)) {
      padShapeParameters(cluster);
    }
    if (m_calibrator->has(Task::energy)) {
      cluster.addToShapeParameters(original.getEnergy());
      calograin::recordEnergy(cluster, findings.energy);
    }
    if (m_calibrator->has(Task::axis)) {
      calograin::recordAxis(cluster, findings.axis);
    }
    if (m_calibrator->has(Task::identity)) {
      calograin::recordIdentity(cluster, findings.identity, m_calibrator->classes().size());
    }
    return cluster;
  }

  Gaudi::Property<std::vector<std::string>> m_shapeNames{
      this, "ShapeParameterNames", {}, "Those of Clusters, in place of the metadata's"};

  std::optional<calograin::Calibrator> m_calibrator;
  std::size_t m_namedAtStart = 0;
  mutable std::atomic<std::size_t> m_shapeCount = unknown;
  mutable Gaudi::Accumulators::BinomialCounter<> m_covered{this, "Clusters that a model covers"};
};

DECLARE_COMPONENT(CalograinRecalibrate)
