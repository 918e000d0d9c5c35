// root -l -b -q eic.C+   writes eic.root: one event with hits of the EIC's type, and of types that cannot be read.
#include <TFile.h>
#include <TTree.h>

#include <vector>

namespace edm4eic {
struct Xyz {
  float x, y, z;
};
struct CalorimeterHitData {
  unsigned long cellID;
  float energy, time;
  Xyz position;
};
} // namespace edm4eic

namespace edm4hep {
struct RawCalorimeterHitData {
  unsigned long cellID;
  int amplitude, timeStamp;
};
} // namespace edm4hep

namespace crystals {
struct PulseData {
  unsigned long cellID;
  float energy;
};
} // namespace crystals

#ifdef __ROOTCLING__
#pragma link C++ class edm4eic::Xyz+;
#pragma link C++ class edm4eic::CalorimeterHitData+;
#pragma link C++ class std::vector<edm4eic::CalorimeterHitData>+;
#pragma link C++ class edm4hep::RawCalorimeterHitData+;
#pragma link C++ class std::vector<edm4hep::RawCalorimeterHitData>+;
#pragma link C++ class crystals::PulseData+;
#pragma link C++ class std::vector<crystals::PulseData>+;
#endif

void eic() {
  TFile file("eic.root", "RECREATE");
  TTree tree("events", "");
  std::vector<edm4eic::CalorimeterHitData> hits = {
      {1, 0.5, 1, {0, 0, 10}}, {2, 1.0, 1, {5, 0, 10}}, {3, 0.25, 1, {0, 5, 10}}};
  std::vector<edm4hep::RawCalorimeterHitData> raw = {{1, 100, 0}};
  std::vector<crystals::PulseData> pulses = {{1, 500}};
  tree.Branch("RecHits", &hits);
  tree.Branch("RawHits", &raw);
  tree.Branch("Pulses", &pulses);
  tree.Fill();
  tree.Write();
}
