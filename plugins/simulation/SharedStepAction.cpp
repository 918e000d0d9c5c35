#include "simulation/SharedStepAction.h"

#include "simulation/Deposit.h"

#include <DD4hep/VolumeManager.h>
#include <DD4hep/detail/ObjectsInterna.h>
#include <DD4hep/detail/VolumeManagerInterna.h>
#include <DDG4/Factories.h>
#include <DDG4/Geant4Data.h>

#include <G4NavigationHistory.hh>
#include <G4VTouchable.hh>

namespace calograin {
namespace {

  constexpr double toDD4hepLength = dd4hep::mm / CLHEP::mm;
  /// Cell edges are found to this fraction of a step. A thousandth would lose 0.2% of the hits in 1 mm cells.
  constexpr double precision = 1.0 / (1 << 18);

} // namespace

SharedStepAction::SharedStepAction(dd4hep::sim::Geant4Context* context, const std::string& name,
                                   dd4hep::DetElement detector, dd4hep::Detector& description)
    : Geant4Sensitive(context, name, detector, description) {
  declareProperty("TimeEdges", m_timeEdges);
  declareProperty("Publish", m_publish);
  declareProperty("CollectionName", m_collectionName);
  s_byDetector[detector.name()] = this;
}

void SharedStepAction::defineCollections() {
  for (const auto& part : m_readout->hits) {
    if (part.name == m_collectionName && !part.key.empty()) {
      m_keyField = m_readout.idSpec().field(part.key);
      m_keyMin = part.key_min;
      m_keyMax = part.key_max;
    }
  }
  m_collectionID = defineCollection<dd4hep::sim::Geant4Calorimeter::Hit>(m_collectionName.empty() ? m_readout.name()
                                                                                                  : m_collectionName);
  m_hits.setTimeEdges(m_timeEdges);
}

void SharedStepAction::begin(G4HCofThisEvent*) { m_hits.clear(); }

void SharedStepAction::end(G4HCofThisEvent*) {
  if (!m_publish) {
    return;
  }
  using Published = dd4hep::sim::Geant4Calorimeter::Hit;
  Published* published = nullptr;
  for (const HitMap::Hit& hit : m_hits.sorted()) {
    if (published == nullptr || static_cast<std::uint64_t>(published->cellID) != hit.cellID) {
      published = new Published({hit.position[0], hit.position[1], hit.position[2]});
      published->cellID = hit.cellID;
      collection(m_collectionID)->add(published);
    }
    published->energyDeposit += hit.energy;
    Published::Contribution& contribution = published->truth.emplace_back();
    contribution.trackID = 1;
    contribution.pdgID = 0;
    contribution.deposit = hit.energy;
    contribution.time = hit.weightedTime / hit.energy;
  }
}

void SharedStepAction::add(std::uint64_t cellID, double energy, double time, const G4AffineTransform& toLocal) {
  if (m_keyField != nullptr && (m_keyField->value(cellID) < m_keyMin || m_keyField->value(cellID) > m_keyMax)) {
    return;
  }
  m_hits.add(cellID, energy, time, [&] {
    const dd4hep::Position local = m_segmentation.isValid() ? m_segmentation.position(cellID) : dd4hep::Position();
    G4ThreeVector centre;
    if (m_segmentation.isValid() && m_segmentation.cellsSpanVolumes()) {
      const dd4hep::Position global = dd4hep::VolumeManager::getVolumeManager(m_detDesc)
                                          .lookupContext(m_segmentation.volumeID(cellID))
                                          ->localToWorld(local);
      centre = G4ThreeVector(global.x(), global.y(), global.z()) / toDD4hepLength;
    } else {
      centre = toLocal.InverseTransformPoint(G4ThreeVector(local.x(), local.y(), local.z()) / toDD4hepLength);
    }
    return std::array{float(centre.x()), float(centre.y()), float(centre.z())};
  });
}

bool SharedStepAction::process(const G4Step* step, G4TouchableHistory*) {
  const Deposit deposit = Deposit::of(*step);
  if (deposit.energy <= 0) {
    return false;
  }
  const G4AffineTransform& toLocal = step->GetPreStepPoint()->GetTouchable()->GetHistory()->GetTopTransform();
  const std::uint64_t volume = volumeID(step);
  const auto cellAt = [&](double fraction) -> std::uint64_t {
    if (!m_segmentation.isValid()) {
      return volume;
    }
    const G4ThreeVector point = deposit.from + fraction * (deposit.to - deposit.from);
    const G4ThreeVector local = toDD4hepLength * toLocal.TransformPoint(point);
    const G4ThreeVector global = toDD4hepLength * point;
    return m_segmentation.cellID({local.x(), local.y(), local.z()}, {global.x(), global.y(), global.z()}, volume);
  };

  // The ends often lie on the volume's surface, where a rounding error would name a cell outside it.
  double inside = precision;
  std::uint64_t cell = cellAt(inside);
  const std::uint64_t lastCell = deposit.from == deposit.to ? cell : cellAt(1 - precision);
  double shared = 0;
  while (cell != lastCell) {
    double beyond = 1 - precision;
    std::uint64_t next = lastCell;
    while (beyond - inside > precision) {
      const double middle = (inside + beyond) / 2;
      if (const std::uint64_t found = cellAt(middle); found == cell) {
        inside = middle;
      } else {
        beyond = middle;
        next = found;
      }
    }
    const double edge = (inside + beyond) / 2;
    add(cell, deposit.energy * (edge - shared), deposit.time, toLocal);
    shared = edge;
    inside = beyond;
    cell = next;
  }
  add(cell, deposit.energy * (1 - shared), deposit.time, toLocal);
  return true;
}

} // namespace calograin

namespace dd4hep::sim {
using CalograinSharedStepAction = calograin::SharedStepAction;
}
DECLARE_GEANT4SENSITIVE(CalograinSharedStepAction)
