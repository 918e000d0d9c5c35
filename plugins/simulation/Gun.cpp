#include "simulation/Gun.h"

#include <DDG4/Factories.h>

#include <G4ParticleDefinition.hh>
#include <G4RandomDirection.hh>

namespace calograin {
namespace {

  G4ThreeVector toGeant4(const ROOT::Math::XYZVector& vector) { return {vector.x(), vector.y(), vector.z()}; }

} // namespace

Gun::Gun(dd4hep::sim::Geant4Context* context, const std::string& name) : Geant4ParticleGun(context, name) {
  declareProperty("EnergyMin", m_energyMin);
  declareProperty("EnergyMax", m_energyMax);
  declareProperty("LogFlat", m_logFlat);
  declareProperty("PositionSpread", m_positionSpread);
  declareProperty("AngleSpread", m_angleSpread);
  m_print = false;
}

G4ThreeVector Gun::sampleDirection() const {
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

void Gun::getVertexPosition(ROOT::Math::XYZVector& position) const {
  const double u = 2 * G4UniformRand() - 1;
  const double v = 2 * G4UniformRand() - 1;
  const G4ThreeVector shift = m_positionSpread * G4ThreeVector(u, v, 0).rotateUz(toGeant4(m_direction).unit());
  position += ROOT::Math::XYZVector(shift.x(), shift.y(), shift.z());
}

} // namespace calograin

namespace dd4hep::sim {
using CalograinGun = calograin::Gun;
}
DECLARE_GEANT4ACTION(CalograinGun)
