#include "simulation/Gun.h"

#include <DDG4/Factories.h>
#include <DDG4/Geant4EventAction.h>

#include <G4Gamma.hh>
#include <G4PionZero.hh>
#include <G4RandomDirection.hh>

#include <utility>

namespace calograin {
namespace {

  using namespace dd4hep::sim;

  G4ThreeVector toGeant4(const ROOT::Math::XYZVector& vector) { return {vector.x(), vector.y(), vector.z()}; }

  double uniform(double from, double to) { return from + (to - from) * G4UniformRand(); }

  void setStart(Geant4Particle& particle, const Flight::Point& point) {
    particle.vsx = point.position.x();
    particle.vsy = point.position.y();
    particle.vsz = point.position.z();
    particle.time = point.time;
  }

  void setEnd(Geant4Particle& particle, const Flight::Point& point) {
    particle.vex = point.position.x();
    particle.vey = point.position.y();
    particle.vez = point.position.z();
  }

  Geant4Particle& addProduct(const G4DynamicParticle& product, Geant4Particle& parent,
                             Geant4PrimaryInteraction& event) {
    auto* particle = new Geant4Particle(event.nextPID());
    event.particles.emplace(particle->id, particle);
    // DD4hep tracks only what it takes for stable. The second flag makes the generator status zero in the output.
    particle->status = G4PARTICLE_GEN_STABLE | G4PARTICLE_SIM_CREATED;
    particle->mask = parent.mask;
    particle->pdgID = product.GetDefinition()->GetPDGEncoding();
    particle->mass = product.GetMass();
    particle->charge = static_cast<char>(std::lround(3 * product.GetCharge()));
    particle->psx = product.GetMomentum().x();
    particle->psy = product.GetMomentum().y();
    particle->psz = product.GetMomentum().z();
    parent.daughters.insert(particle->id);
    return *particle;
  }

} // namespace

Gun::Gun(dd4hep::sim::Geant4Context* context, const std::string& name) : Geant4ParticleGun(context, name) {
  declareProperty("EnergyMin", m_energyMin);
  declareProperty("EnergyMax", m_energyMax);
  declareProperty("LogFlat", m_logFlat);
  declareProperty("PositionSpread", m_positionSpread);
  declareProperty("AngleSpread", m_angleSpread);
  declareProperty("ThetaRange", m_theta);
  declareProperty("PhiRange", m_phi);
  declareProperty("Distance", m_distance);
  m_print = false;
  eventAction().callAtEnd(this, &Gun::addPreludes);
}

void Gun::operator()(G4Event* g4Event) {
  Geant4ParticleGun::operator()(g4Event);
  m_preludes.clear();
  if (!hasAngleRanges() && m_distance == 0) {
    return;
  }
  Geant4PrimaryInteraction& event = *context()->event().extension<Geant4PrimaryEvent>()->get(m_mask);
  // Where a particle starts now depends on its direction, so each leaves the common vertex.
  for (const int id : std::exchange(event.vertices.at(m_mask).front()->out, {})) {
    Geant4Particle& particle = *event.particles.at(id);
    const G4DynamicParticle shot(m_particle, G4ThreeVector(particle.psx, particle.psy, particle.psz));
    G4ThreeVector position(particle.vsx, particle.vsy, particle.vsz);
    if (hasAngleRanges()) {
      position += sampleShift(shot.GetMomentumDirection());
    }
    if (m_distance > 0) {
      record(Flight(shot, position, m_distance), particle, event);
    } else {
      launch(particle, {position, 0}, event);
    }
  }
}

void Gun::record(const Flight& flight, Geant4Particle& first, Geant4PrimaryInteraction& event) {
  std::vector<Geant4Particle*> records;
  for (const Flight::Leg& leg : flight.legs()) {
    Geant4Particle* parent = leg.parent ? records[*leg.parent] : nullptr;
    Geant4Particle& particle = parent != nullptr ? addProduct(leg.particle, *parent, event) : first;
    records.push_back(&particle);
    if (leg.arrival) {
      launch(particle, *leg.arrival, event);
      m_preludes.push_back(
          {&particle, leg.arrival->position - leg.start.position, leg.arrival->time - leg.start.time, parent});
      continue;
    }
    setStart(particle, leg.start);
    setEnd(particle, leg.decay.value_or(leg.start));
    if (!leg.decay) {
      particle.status |= G4PARTICLE_SIM_LEFT_DETECTOR;
    }
    if (parent != nullptr) {
      particle.parents.insert(parent->id);
    }
  }
}

void Gun::launch(Geant4Particle& particle, const Flight::Point& from, Geant4PrimaryInteraction& event) const {
  setStart(particle, from);
  auto* vertex = new Geant4Vertex;
  vertex->mask = m_mask;
  vertex->x = from.position.x();
  vertex->y = from.position.y();
  vertex->z = from.position.z();
  vertex->time = from.time;
  vertex->out.insert(particle.id);
  event.vertices[m_mask].push_back(vertex);
}

// This waits for the end of the event, since DD4hep launches no particle that has a parent, and overwrites a particle's
// start with that of its track.
void Gun::addPreludes(const G4Event*) {
  for (const auto& [particle, way, duration, parent] : m_preludes) {
    const G4ThreeVector arrival(particle->vsx, particle->vsy, particle->vsz);
    setStart(*particle, {arrival - way, particle->time - duration});
    if (parent != nullptr) {
      particle->parents.insert(parent->id);
    }
  }
}

const G4ParticleDefinition& Gun::particle() const {
  // With one library for both, a classifier cannot tell photons from pi0s by the library's own fluctuations.
  return m_particle == G4PionZero::Definition() ? *G4Gamma::Definition() : *m_particle;
}

G4ThreeVector Gun::sampleDirection() const {
  if (hasAngleRanges()) {
    const double cosTheta = uniform(std::cos(m_theta.at(0)), std::cos(m_theta.at(1)));
    const double phi = uniform(m_phi.at(0), m_phi.at(1));
    const double sinTheta = std::sqrt((1 - cosTheta) * (1 + cosTheta));
    return {sinTheta * std::cos(phi), sinTheta * std::sin(phi), cosTheta};
  }
  ROOT::Math::XYZVector axis = m_direction;
  double momentum = 0;
  Geant4ParticleGun::getParticleDirection(0, axis, momentum);
  if (!(axis.R() > 0)) {
    except("The gun's direction is zero.");
  }
  return G4RandomDirection(std::cos(m_angleSpread)).rotateUz(toGeant4(axis).unit());
}

void Gun::getParticleDirection(int, ROOT::Math::XYZVector& direction, double& momentum) const {
  const G4ThreeVector sampled = sampleDirection();
  direction.SetXYZ(sampled.x(), sampled.y(), sampled.z());

  const bool ranged = m_energyMax >= 0;
  if (!ranged && m_energy < 0) {
    getParticleMomentumUniform(momentum);
    return;
  }
  const double low = ranged ? m_energyMin : m_energy;
  const double high = ranged ? m_energyMax : m_energy;
  const double mass = m_particle->GetPDGMass();
  if (low < mass || high <= mass || high < low || (m_logFlat && low <= 0)) {
    except("Total energies from %g to %g MeV are impossible for a %s, of mass %g MeV%s.", low, high,
           m_particleName.c_str(), mass, m_logFlat ? ", in a log-flat spectrum" : "");
  }
  const double fraction = G4UniformRand();
  const double energy = m_logFlat ? low * std::pow(high / low, fraction) : low + fraction * (high - low);
  momentum = std::sqrt((energy - mass) * (energy + mass));
}

G4ThreeVector Gun::sampleShift(const G4ThreeVector& direction) const {
  const double u = 2 * G4UniformRand() - 1;
  const double v = 2 * G4UniformRand() - 1;
  return m_positionSpread * G4ThreeVector(u, v, 0).rotateUz(direction);
}

void Gun::getVertexPosition(ROOT::Math::XYZVector& position) const {
  if (!hasAngleRanges()) {
    const G4ThreeVector shift = sampleShift(toGeant4(m_direction).unit());
    position += ROOT::Math::XYZVector(shift.x(), shift.y(), shift.z());
  }
}

} // namespace calograin

namespace dd4hep::sim {
using CalograinGun = calograin::Gun;
}
DECLARE_GEANT4ACTION(CalograinGun)
