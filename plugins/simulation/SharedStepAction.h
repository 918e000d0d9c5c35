#pragma once

#include "simulation/Deposit.h"
#include "simulation/HitMap.h"
#include "simulation/Origins.h"

#include <DDG4/Geant4SensDetAction.h>

#include <G4ThreeVector.hh>

#include <ranges>

class G4AffineTransform;
class G4LogicalVolume;

namespace calograin {

/// A calorimeter action that shares each step between the cells that it crosses, by path length.
///
/// A segmentation does not end Geant4's steps, and the stock action gives a whole step to the cell at its middle,
/// which loses a fifth of the hits in 1 mm cells. This one works for any segmentation with convex cells.
class SharedStepAction : public dd4hep::sim::Geant4Sensitive {
public:
  SharedStepAction(dd4hep::sim::Geant4Context* context, const std::string& name, dd4hep::DetElement detector,
                   dd4hep::Detector& description);

  void defineCollections() override;
  void begin(G4HCofThisEvent*) override;
  void end(G4HCofThisEvent*) override;
  bool process(const G4Step* step, G4TouchableHistory*) override;

  /// Those of a volume: one for each collection of its readout, or none. DD4hep keeps its own list of them private.
  static std::span<SharedStepAction* const> of(const G4LogicalVolume& volume);
  /// The names of the detectors that have this action.
  static auto detectors() { return std::views::keys(s_byDetector); }
  /// Names the primary that the next deposits come from, in all detectors.
  static void setPrimary(int primary);

  /// Adds a deposit in a volume to hits().
  void share(const Deposit& deposit, std::uint64_t volume, const G4AffineTransform& toLocal);
  bool takesPartOfReadout() const { return m_keyField != nullptr; }
  dd4hep::Segmentation segmentation() const { return m_segmentation; }

  HitMap& hits() { return m_hits; }

  /// In ddsim's detailed shower mode each piece of a step is a contribution, in DD4hep's hit objects and not in hits().
  bool keepsSteps() const { return hitCreationMode() == DETAILED_MODE; }

  /// The energy of all steps so far, in any detector, for which a segmentation had no cell.
  static double skippedEnergy() { return s_skippedEnergy; }

private:
  /// The part of a step that lies in one cell, between two fractions of its length.
  struct Piece {
    std::uint64_t cellID;
    double start;
    double end;
  };

  /// Fills m_pieces. It stays empty for a step that has no cell.
  void divide(const Deposit& deposit, std::uint64_t volume, const G4AffineTransform& toLocal);
  bool belongsHere(std::uint64_t cellID) const;
  std::array<float, 3> centreOf(std::uint64_t cellID, const G4AffineTransform& toLocal) const;
  void addStep(const Piece& piece, const Deposit& deposit, const G4Step& step, const G4AffineTransform& toLocal);

  static inline double s_skippedEnergy = 0;
  static inline std::map<std::string, std::vector<SharedStepAction*>> s_byDetector;

  HitMap m_hits;
  TimeBins m_timeBins;
  const Origins* m_origins = nullptr;
  std::vector<Piece> m_pieces;
  /// Also make DD4hep's hit objects, for an output action other than ours.
  bool m_publish = false;
  /// Set by ddsim where a readout is split into several collections by the value of a field.
  std::string m_collectionName;
  const dd4hep::BitFieldElement* m_keyField = nullptr;
  long m_keyMin = 0;
  long m_keyMax = 0;
  std::size_t m_collectionID = 0;
};

} // namespace calograin
