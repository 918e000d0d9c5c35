#pragma once

#include <DDG4/Geant4ParticleGun.h>

#include <G4ThreeVector.hh>

namespace calograin {

/// ddsim's particle gun, with spectra and spreads. Its energies are total energies, mass included, as in the truth
/// that estimators are fitted to. The stock gun takes "Energy" for a momentum.
class Gun : public dd4hep::sim::Geant4ParticleGun {
public:
  Gun(dd4hep::sim::Geant4Context* context, const std::string& name);

  /// Known from the first event on.
  const G4ParticleDefinition& particle() const { return *m_particle; }
  G4ThreeVector sampleDirection() const;

protected:
  void getParticleDirection(int index, ROOT::Math::XYZVector& direction, double& momentum) const override;
  void getVertexPosition(ROOT::Math::XYZVector& position) const override;

private:
  double m_energyMin = -1;
  double m_energyMax = -1;
  bool m_logFlat = false;
  /// Half the side of a square across the beam.
  double m_positionSpread = 0;
  /// The half-angle of a cone about the direction.
  double m_angleSpread = 0;
};

} // namespace calograin
