#include <edm4hep/CalorimeterHitCollection.h>
#include <edm4hep/ClusterCollection.h>
#include <edm4hep/ClusterMCParticleLinkCollection.h>
#include <edm4hep/MCParticleCollection.h>
#include <edm4hep/RecoMCParticleLinkCollection.h>
#include <edm4hep/ReconstructedParticleCollection.h>
#include <k4FWCore/Transformer.h>
#include <podio/UserDataCollection.h>

#include <cmath>

using Hits = std::vector<const edm4hep::CalorimeterHitCollection*>;
using Particles = edm4hep::ReconstructedParticleCollection;
using Reconstruction = std::tuple<edm4hep::ClusterCollection, Particles, edm4hep::ClusterMCParticleLinkCollection,
                                  edm4hep::RecoMCParticleLinkCollection>;

/// A cluster and a particle of the hits in a cone about each primary. As Pandora's, the clusters have shape parameters
/// with no names, and every neutral hadron is called a neutron.
struct ConeClustering final
    : k4FWCore::MultiTransformer<Reconstruction(const Hits&, const edm4hep::MCParticleCollection&)> {
  static constexpr double coneRadians = 0.4;

  ConeClustering(const std::string& name, ISvcLocator* locator)
      : MultiTransformer(name, locator, {KeyValues("Hits", {}), KeyValues("Truth", {"MCParticles"})},
                         {KeyValues("Clusters", {"PandoraClusters"}), KeyValues("Particles", {"PandoraPFOs"}),
                          KeyValues("ClusterLinks", {"ClusterMCTruthLink"}),
                          KeyValues("ParticleLinks", {"RecoMCTruthLink"})}) {}

  Reconstruction operator()(const Hits& collections, const edm4hep::MCParticleCollection& truth) const override {
    Reconstruction made;
    auto& [clusters, particles, clusterLinks, particleLinks] = made;
    for (const auto& primary : truth) {
      const auto& momentum = primary.getMomentum();
      const double length = std::hypot(momentum.x, momentum.y, momentum.z);
      const edm4hep::Vector3f axis(momentum.x / length, momentum.y / length, momentum.z / length);
      const edm4hep::MutableCluster cluster = gather(collections, axis);
      if (primary.getGeneratorStatus() != 1 || cluster.getHits().empty()) {
        continue;
      }
      clusters.push_back(cluster);
      auto particle = particles.create();
      const float energy = cluster.getEnergy();
      particle.setPDG(primary.getPDG() == 130 ? 2112 : primary.getPDG());
      particle.setCharge(primary.getCharge());
      particle.setMass(primary.getMass());
      particle.setEnergy(energy);
      particle.setMomentum({energy * axis.x, energy * axis.y, energy * axis.z});
      particle.addToClusters(cluster);
      link(clusterLinks.create(), cluster, primary);
      link(particleLinks.create(), particle, primary);
    }
    return made;
  }

  static edm4hep::MutableCluster gather(const Hits& collections, const edm4hep::Vector3f& axis) {
    edm4hep::MutableCluster cluster;
    for (const auto* hits : collections) {
      for (const auto& hit : *hits) {
        const auto& at = hit.getPosition();
        if (at.x * axis.x + at.y * axis.y + at.z * axis.z > std::cos(coneRadians) * std::hypot(at.x, at.y, at.z)) {
          cluster.addToHits(hit);
          cluster.setEnergy(cluster.getEnergy() + hit.getEnergy());
        }
      }
    }
    cluster.addToShapeParameters(static_cast<float>(cluster.hits_size()));
    return cluster;
  }

  static void link(auto link, const auto& from, const edm4hep::MCParticle& to) {
    link.setFrom(from);
    link.setTo(to);
  }
};

/// What a later algorithm sees: for each particle, its energy and then that of its cluster.
struct SeenEnergies final : k4FWCore::Transformer<podio::UserDataCollection<float>(const Particles&)> {
  SeenEnergies(const std::string& name, ISvcLocator* locator)
      : Transformer(name, locator, {KeyValues("Particles", {})}, {KeyValues("Output", {"SeenEnergies"})}) {}

  podio::UserDataCollection<float> operator()(const Particles& particles) const override {
    podio::UserDataCollection<float> energies;
    for (const auto& particle : particles) {
      energies.push_back(particle.getEnergy());
      energies.push_back(particle.getClusters(0).getEnergy());
    }
    return energies;
  }
};

DECLARE_COMPONENT(ConeClustering)
DECLARE_COMPONENT(SeenEnergies)
