#include "simulation/ParticleWriter.h"

#include <CLHEP/Units/SystemOfUnits.h>

#include <tuple>

namespace calograin {
namespace {

  using namespace dd4hep::sim;

  constexpr int unknownHelicity = 9;

  int generatorStatus(const Geant4Particle& particle) {
    if ((particle.status & G4PARTICLE_SIM_CREATED) != 0) {
      return 0;
    }
    return particle.genStatus != 0 ? particle.genStatus : (particle.status & G4PARTICLE_GEN_STABLE) != 0;
  }

  int simulatorStatus(const Geant4Particle& particle) {
    // DD4hep's flag, and its bit in EDM4hep.
    constexpr std::pair<int, int> bits[] = {{G4PARTICLE_SIM_CREATED, 30},         {G4PARTICLE_SIM_BACKSCATTER, 29},
                                            {G4PARTICLE_SIM_PARENT_RADIATED, 28}, {G4PARTICLE_SIM_DECAY_TRACKER, 27},
                                            {G4PARTICLE_SIM_DECAY_CALO, 26},      {G4PARTICLE_SIM_LEFT_DETECTOR, 25},
                                            {G4PARTICLE_SIM_STOPPED, 24}};
    int status = 0;
    for (const auto& [flag, bit] : bits) {
      status |= ((particle.status & flag) != 0) << bit;
    }
    return status;
  }

  edm4hep::Vector3d inUnit(double x, double y, double z, double unit) { return {x / unit, y / unit, z / unit}; }

} // namespace

ParticleWriter::ParticleWriter(Writer& writer) : m_writer(writer), m_collectionID(collectionID("MCParticles")) {
  m_writer.addCollection("MCParticles", "MCParticle");
}

void ParticleWriter::save(const Geant4ParticleMap::ParticleMap& particles, bool fates) {
  m_indices.clear();
  for (int index = 0; const auto& [id, particle] : particles) {
    m_indices[id] = index++;
  }
  auto& written = m_writer.items<edm4hep::MCParticleData>("MCParticles");
  for (const auto& [id, particle] : particles) {
    auto& out = written.emplace_back();
    out.PDG = particle->pdgID;
    out.generatorStatus = generatorStatus(*particle);
    out.charge = particle->charge / 3.F;
    out.time = static_cast<float>(particle->time / CLHEP::ns);
    out.mass = particle->mass / CLHEP::GeV;
    out.vertex = inUnit(particle->vsx, particle->vsy, particle->vsz, CLHEP::mm);
    out.momentum = inUnit(particle->psx, particle->psy, particle->psz, CLHEP::GeV);
    out.helicity = unknownHelicity;
    std::tie(out.parents_begin, out.parents_end) = relate("_MCParticles_parents", particle->parents);
    std::tie(out.daughters_begin, out.daughters_end) = relate("_MCParticles_daughters", particle->daughters);
    if (fates) {
      out.simulatorStatus = simulatorStatus(*particle);
      out.endpoint = inUnit(particle->vex, particle->vey, particle->vez, CLHEP::mm);
      out.momentumAtEndpoint = inUnit(particle->pex, particle->pey, particle->pez, CLHEP::GeV);
    }
  }
}

podio::ObjectID ParticleWriter::reference(int id) const {
  const auto found = m_indices.find(id);
  return found == m_indices.end() ? noObject : podio::ObjectID{found->second, m_collectionID};
}

std::pair<unsigned, unsigned> ParticleWriter::relate(const std::string& branch, const std::set<int>& ids) {
  auto& references = m_writer.items<podio::ObjectID>(branch);
  const unsigned begin = references.size();
  for (const int id : ids) {
    if (m_indices.contains(id)) {
      references.push_back(reference(id));
    }
  }
  return {begin, references.size()};
}

} // namespace calograin
