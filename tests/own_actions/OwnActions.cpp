// Sensitive actions as a detector of an unusual kind would bring them, each with one hit for the whole detector.

#include <DDG4/Factories.h>
#include <DDG4/Geant4Data.h>
#include <DDG4/Geant4SensDetAction.h>

#include <G4Step.hh>

namespace dd4hep::sim {

struct Timing {
  virtual ~Timing() = default;
  double firstPhoton = 0;
};

/// DD4hep's hit is not its first base, so a plain cast of its address would be wrong.
struct DerivedHit : Timing, Geant4Calorimeter::Hit {};

struct AlienHit : Geant4HitData {
  Position position;
  double energyDeposit = 0;
};

template <class Hit, bool withContributions>
class OneHitAction : public Geant4Sensitive {
public:
  using Geant4Sensitive::Geant4Sensitive;

  void defineCollections() override { defineCollection<Hit>(m_readout.name()); }

  bool process(const G4Step* step, G4TouchableHistory*) override {
    Geant4HitCollection& hits = *collection(0);
    if (hits.GetSize() == 0) {
      auto* made = new Hit;
      made->cellID = volumeID(step);
      made->position = {1, 2, 3};
      hits.add(made);
    }
    auto* hit = static_cast<Hit*>(hits.hit(0).data());
    hit->energyDeposit += step->GetTotalEnergyDeposit();
    if constexpr (withContributions) {
      hit->truth.push_back(Geant4HitData::extractContribution(step));
    }
    return true;
  }
};

using BareHitAction = OneHitAction<Geant4Calorimeter::Hit, false>;
using DerivedHitAction = OneHitAction<DerivedHit, true>;
using AlienHitAction = OneHitAction<AlienHit, false>;

} // namespace dd4hep::sim

DECLARE_GEANT4SENSITIVE(BareHitAction)
DECLARE_GEANT4SENSITIVE(DerivedHitAction)
DECLARE_GEANT4SENSITIVE(AlienHitAction)
