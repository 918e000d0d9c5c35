#pragma once

#include <G4EmSaturation.hh>
#include <G4Step.hh>

namespace calograin {

/// The energy that a step leaves in a sensor, spread evenly along a line.
struct Deposit {
  G4ThreeVector from;
  G4ThreeVector to;
  double energy;
  double time;

  /// A charged particle loses energy all along its step, and a neutral one at the end. A material with a Birks
  /// constant saturates, as in ddsim's default action.
  static Deposit of(const G4Step& step) {
    const G4StepPoint& before = *step.GetPreStepPoint();
    const G4StepPoint& after = *step.GetPostStepPoint();
    static const G4EmSaturation& saturation = *[] {
      auto* made = new G4EmSaturation(0);
      made->InitialiseG4Saturation();
      return made;
    }();
    const G4ParticleDefinition* particle = step.GetTrack()->GetParticleDefinition();
    const double energy =
        before.GetMaterial()->GetIonisation()->GetBirksConstant() > 0
            ? saturation.VisibleEnergyDeposition(particle, before.GetMaterialCutsCouple(), step.GetStepLength(),
                                                 step.GetTotalEnergyDeposit(), step.GetNonIonizingEnergyDeposit())
            : step.GetTotalEnergyDeposit();
    const bool charged = particle->GetPDGCharge() != 0;
    return {charged ? before.GetPosition() : after.GetPosition(), after.GetPosition(), energy, after.GetGlobalTime()};
  }
};

} // namespace calograin
