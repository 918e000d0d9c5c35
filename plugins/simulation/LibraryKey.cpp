#include "simulation/LibraryKey.h"

#include "simulation/Survey.h"

#include <DD4hep/Detector.h>

#include <G4EmParameters.hh>
#include <G4MaterialCutsCouple.hh>
#include <G4Navigator.hh>
#include <G4TransportationManager.hh>
#include <G4Version.hh>

#include <set>
#include <sstream>

namespace calograin {
namespace {

  void describeMedium(std::ostream& out, const G4MaterialCutsCouple& couple) {
    const G4Material& material = *couple.GetMaterial();
    const G4IonisParamMat& ionisation = *material.GetIonisation();
    // Geant4's own listing has all that it knows of the material and its isotopes, but only to a few digits.
    out << material;
    out.precision(12);
    out << material.GetChemicalFormula() << material.GetState();
    for (const double value :
         {material.GetDensity(), material.GetTemperature(), material.GetPressure(),
          ionisation.GetMeanExcitationEnergy(), ionisation.GetMeanEnergyPerIonPair(), ionisation.GetBirksConstant()}) {
      out << ' ' << value;
    }
    for (int i = 0; i < static_cast<int>(material.GetNumberOfElements()); ++i) {
      const G4Element& element = *material.GetElement(i);
      out << ' ' << element.GetZ() << ' ' << element.GetA() << ' ' << material.GetFractionVector()[i];
    }
    for (const double cut : couple.GetProductionCuts()->GetProductionCuts()) {
      out << ' ' << cut;
    }
  }

} // namespace

std::string describePhysics(const Survey& survey) {
  std::ostringstream out;
  out.precision(12);
  out << G4VERSION_TAG << dd4hep::versionString() << CALOGRAIN_SOURCE_HASH;
  std::set<const G4MaterialCutsCouple*> seen;
  for (const Stack& stack : survey.stacks()) {
    out << stack.fieldStrength() << stack.fieldAxis();
    for (const Section& section : stack.sections()) {
      for (const Face& side : section.core.faces) {
        out << side.outward << side.offset;
      }
    }
    for (const Slab& slab : stack.slabs()) {
      out << ' ' << slab.thickness() << slab.sensitive << slab.couple->GetMaterial()->GetName();
      if (seen.insert(slab.couple).second) {
        describeMedium(out, *slab.couple);
      }
    }
  }
  const G4Navigator& navigator = *G4TransportationManager::GetTransportationManager()->GetNavigatorForTracking();
  describeMedium(out, *navigator.GetWorldVolume()->GetLogicalVolume()->GetMaterialCutsCouple());
  G4EmParameters::Instance()->StreamInfo(out);
  return out.str();
}

} // namespace calograin
