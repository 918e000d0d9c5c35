#include "gaudi/Copies.h"

#include <algorithm>
#include <cmath>

namespace calograin {
namespace {

  bool takesEnergyFrom(const edm4hep::ReconstructedParticle& particle, const NewClusters& clusters) {
    const auto own = particle.getClusters();
    return particle.getCharge() == 0 && particle.getTracks().empty() &&
           std::all_of(own.begin(), own.end(), [&](const auto& each) { return clusters.copies.has(each); }) &&
           std::any_of(own.begin(), own.end(), [&](const auto& each) { return clusters.covered.contains(each); });
  }

  void takeEnergyFromClusters(edm4hep::MutableReconstructedParticle& particle) {
    double energy = 0;
    for (const auto& cluster : particle.getClusters()) {
      energy += cluster.getEnergy();
    }
    const double mass = particle.getMass();
    energy = std::max(energy, mass);
    // A particle at rest has no direction but that of its first cluster.
    const bool atRest = particle.getMomentum() == edm4hep::Vector3f();
    const edm4hep::Vector3f direction = atRest ? particle.getClusters(0).getPosition() : particle.getMomentum();
    const double length = std::hypot(double{direction.x}, double{direction.y}, double{direction.z});
    const double scale = length > 0 ? std::sqrt(energy * energy - mass * mass) / length : 0;
    particle.setEnergy(static_cast<float>(energy));
    particle.setMomentum(edm4hep::Vector3f(scale * direction.x, scale * direction.y, scale * direction.z));
  }

} // namespace

edm4hep::ReconstructedParticleCollection copyParticles(const edm4hep::ReconstructedParticleCollection& originals,
                                                       const NewClusters& clusters,
                                                       Copies<edm4hep::ReconstructedParticle>& copies) {
  edm4hep::ReconstructedParticleCollection particles;
  for (const auto& original : originals) {
    const auto particle = original.clone(/*cloneRelations=*/false);
    particles.push_back(particle);
    copies.add(original, particle);
  }
  for (std::size_t i = 0; i < originals.size(); ++i) {
    const auto original = originals[i];
    auto particle = particles[i];
    particle.setDecayVertex(original.getDecayVertex());
    for (const auto& track : original.getTracks()) {
      particle.addToTracks(track);
    }
    for (const auto& cluster : original.getClusters()) {
      particle.addToClusters(clusters.copies(cluster));
    }
    for (const auto& daughter : original.getParticles()) {
      particle.addToParticles(copies(daughter));
    }
    if (takesEnergyFrom(original, clusters)) {
      takeEnergyFromClusters(particle);
    }
  }
  return particles;
}

} // namespace calograin
