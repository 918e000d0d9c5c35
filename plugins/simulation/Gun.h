#pragma once

#include "simulation/Flight.h"

#include <DDG4/Geant4ParticleGun.h>
#include <DDG4/Geant4Primary.h>

#include <G4ThreeVector.hh>

namespace calograin {

/// ddsim's particle gun, with spectra, spreads and a flight to its position. Its energies are total energies, mass
/// included, as in the truth that estimators are fitted to. The stock gun takes "Energy" for a momentum.
class Gun : public dd4hep::sim::Geant4ParticleGun {
public:
  Gun(dd4hep::sim::Geant4Context* context, const std::string& name);

  void operator()(G4Event* event) override;

  /// The particle whose showers the detector sees. Known from the first event on.
  const G4ParticleDefinition& particle() const;
  G4ThreeVector sampleDirection() const;
  G4ThreeVector position() const { return {m_position.x(), m_position.y(), m_position.z()}; }

protected:
  void getParticleDirection(int index, ROOT::Math::XYZVector& direction, double& momentum) const override;
  void getVertexPosition(ROOT::Math::XYZVector& position) const override;

private:
  /// What the record of a tracked particle lacks of its flight.
  struct Prelude {
    dd4hep::sim::Geant4Particle* record;
    /// From its start to where tracking took it over.
    G4ThreeVector way;
    double duration;
    const dd4hep::sim::Geant4Particle* parent;
  };

  bool hasAngleRanges() const { return !m_theta.empty(); }
  G4ThreeVector sampleShift(const G4ThreeVector& direction) const;
  void record(const Flight& flight, dd4hep::sim::Geant4Particle& first, dd4hep::sim::Geant4PrimaryInteraction& event);
  /// Makes a particle one that Geant4 tracks, from a vertex of its own.
  void launch(dd4hep::sim::Geant4Particle& particle, const Flight::Point& from,
              dd4hep::sim::Geant4PrimaryInteraction& event) const;
  void addPreludes(const G4Event*);

  double m_energyMin = -1;
  double m_energyMax = -1;
  bool m_logFlat = false;
  /// Half the side of a square across the beam.
  double m_positionSpread = 0;
  /// The half-angle of a cone about the direction.
  double m_angleSpread = 0;
  /// The limits of the polar angle and the azimuth. Where given, they take the place of the direction and its cone.
  std::vector<double> m_theta;
  std::vector<double> m_phi;
  /// How far before its position a particle starts.
  double m_distance = 0;
  std::vector<Prelude> m_preludes;
};

} // namespace calograin
