#pragma once

#include <DD4hep/Objects.h>

#include <TGeoMaterial.h>
#include <TGeoMedium.h>

namespace calograin {

/// True for a solid or liquid hydrocarbon with no BirksConstant. As a sensor that is a scintillator which does not
/// saturate, so its response to hadrons is too high.
inline bool lacksBirksConstant(dd4hep::Material medium) {
  const auto* mixture = dynamic_cast<const TGeoMixture*>(medium->GetMaterial());
  if (mixture == nullptr || mixture->GetDensity() < 0.5) {
    return false;
  }
  double hydrocarbonFraction = 0;
  bool hydrogen = false;
  for (int i = 0; i < mixture->GetNelements(); ++i) {
    const int z = mixture->GetElement(i)->Z();
    hydrogen |= z == 1;
    hydrocarbonFraction += (z == 1 || z == 6) ? mixture->GetWmixt()[i] : 0;
  }
  // Geant4 knows the constant of its own polystyrene.
  return hydrogen && hydrocarbonFraction > 0.9 && std::string(medium.name()) != "G4_POLYSTYRENE" &&
         mixture->GetConstProperties().FindObject("BirksConstant") == nullptr;
}

} // namespace calograin
