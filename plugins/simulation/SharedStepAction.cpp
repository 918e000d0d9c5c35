#include "simulation/SharedStepAction.h"

#include <DD4hep/VolumeManager.h>
#include <DD4hep/detail/ObjectsInterna.h>
#include <DD4hep/detail/VolumeManagerInterna.h>
#include <DDG4/Factories.h>
#include <DDG4/Geant4Data.h>

#include <G4LogicalVolume.hh>
#include <G4NavigationHistory.hh>
#include <G4VSensitiveDetector.hh>
#include <G4VTouchable.hh>

namespace calograin {
namespace {

  constexpr double toDD4hepLength = dd4hep::mm / CLHEP::mm;
  /// Cell edges are found to this fraction of a step. A thousandth would lose 0.2% of the hits in 1 mm cells.
  constexpr double precision = 1.0 / (1 << 18);

  using Published = dd4hep::sim::Geant4Calorimeter::Hit;

  /// Finds by bisection where a step goes from one cell to the next. `cellAt` takes a fraction of the step.
  void findPieces(const auto& cellAt, bool isPoint, auto& pieces) {
    // The ends often lie on the volume's surface, where a rounding error would name a cell outside it.
    double inside = precision;
    std::uint64_t cell = cellAt(inside);
    const std::uint64_t lastCell = isPoint ? cell : cellAt(1 - precision);
    double start = 0;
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
      pieces.push_back({cell, start, edge});
      start = edge;
      inside = beyond;
      cell = next;
    }
    pieces.push_back({cell, start, 1});
  }

} // namespace

SharedStepAction::SharedStepAction(dd4hep::sim::Geant4Context* context, const std::string& name,
                                   dd4hep::DetElement detector, dd4hep::Detector& description)
    : Geant4Sensitive(context, name, detector, description) {
  declareProperty("TimeEdges", m_timeBins.edges);
  declareProperty("FineTimes", m_timeBins.fine);
  declareProperty("Publish", m_publish);
  declareProperty("CollectionName", m_collectionName);
  s_byDetector[detector.name()].push_back(this);
}

std::span<SharedStepAction* const> SharedStepAction::of(const G4LogicalVolume& volume) {
  const G4VSensitiveDetector* detector = volume.GetSensitiveDetector();
  const auto found = detector != nullptr ? s_byDetector.find(detector->GetName()) : s_byDetector.end();
  return found != s_byDetector.end() ? found->second : std::span<SharedStepAction* const>();
}

void SharedStepAction::setPrimary(int primary) {
  for (const auto& [detector, actions] : s_byDetector) {
    for (SharedStepAction* action : actions) {
      action->m_hits.setPrimary(primary);
    }
  }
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
  m_hits.setTimeBins(m_timeBins);
  m_origins = &Origins::of(*context());
}

void SharedStepAction::begin(G4HCofThisEvent*) { m_hits.clear(); }

void SharedStepAction::end(G4HCofThisEvent*) {
  if (!m_publish) {
    return;
  }
  Published* published = nullptr;
  for (const HitMap::Hit& hit : m_hits.sorted()) {
    if (published == nullptr || static_cast<std::uint64_t>(published->cellID) != hit.cellID) {
      published = new Published({hit.position[0], hit.position[1], hit.position[2]});
      published->cellID = hit.cellID;
      collection(m_collectionID)->add(published);
    }
    published->energyDeposit += hit.energy;
    Published::Contribution& contribution = published->truth.emplace_back();
    contribution.trackID = m_origins->trackOf(m_hits.primaryOf(hit));
    contribution.pdgID = 0;
    contribution.deposit = hit.energy;
    contribution.time = hit.meanTime();
  }
}

bool SharedStepAction::belongsHere(std::uint64_t cellID) const {
  return m_keyField == nullptr || (m_keyField->value(cellID) >= m_keyMin && m_keyField->value(cellID) <= m_keyMax);
}

std::array<float, 3> SharedStepAction::centreOf(std::uint64_t cellID, const G4AffineTransform& toLocal) const {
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
  return {float(centre.x()), float(centre.y()), float(centre.z())};
}

void SharedStepAction::divide(const Deposit& deposit, std::uint64_t volume, const G4AffineTransform& toLocal) {
  const auto cellAt = [&](double fraction) -> std::uint64_t {
    if (!m_segmentation.isValid()) {
      return volume;
    }
    const G4ThreeVector point = deposit.from + fraction * (deposit.to - deposit.from);
    const G4ThreeVector local = toDD4hepLength * toLocal.TransformPoint(point);
    const G4ThreeVector global = toDD4hepLength * point;
    return m_segmentation.cellID({local.x(), local.y(), local.z()}, {global.x(), global.y(), global.z()}, volume);
  };

  m_pieces.clear();
  try {
    findPieces(cellAt, deposit.from == deposit.to, m_pieces);
    return;
  } catch (const std::exception&) {
    // Part of the step has no cell. As in DD4hep's own actions, its middle then decides for all of it.
    m_pieces.clear();
  }
  try {
    m_pieces.push_back({cellAt(0.5), 0, 1});
  } catch (const std::exception& error) {
    if (s_skippedEnergy == 0) {
      warning("Steps for which the segmentation has no cell are skipped. The first: %s", error.what());
    }
    // Each collection of a readout sees every step.
    if (m_collectionName.empty() || m_collectionName == m_readout->hits.front().name) {
      s_skippedEnergy += deposit.energy;
    }
  }
}

void SharedStepAction::addStep(const Piece& piece, const Deposit& deposit, const G4Step& step,
                               const G4AffineTransform& toLocal) {
  auto* hit = collection(m_collectionID)->findByKey<Published>(piece.cellID);
  if (hit == nullptr) {
    const auto [x, y, z] = centreOf(piece.cellID, toLocal);
    hit = new Published({x, y, z});
    hit->cellID = piece.cellID;
    collection(m_collectionID)->add(piece.cellID, hit);
  }
  const double share = piece.end - piece.start;
  const G4ThreeVector middle = deposit.from + (piece.start + share / 2) * (deposit.to - deposit.from);
  Published::Contribution& contribution = hit->truth.emplace_back();
  contribution.trackID = m_origins->trackOf(m_origins->ofCurrentTrack());
  contribution.pdgID = step.GetTrack()->GetParticleDefinition()->GetPDGEncoding();
  contribution.deposit = deposit.energy * share;
  contribution.time = deposit.time;
  contribution.length = step.GetStepLength() * share;
  contribution.setPosition(middle.x(), middle.y(), middle.z());
  hit->energyDeposit += contribution.deposit;
}

void SharedStepAction::share(const Deposit& deposit, std::uint64_t volume, const G4AffineTransform& toLocal) {
  divide(deposit, volume, toLocal);
  for (const Piece& piece : m_pieces) {
    if (belongsHere(piece.cellID)) {
      const double energy = deposit.energy * (piece.end - piece.start);
      m_hits.add(piece.cellID, energy, deposit.time, [&] { return centreOf(piece.cellID, toLocal); });
    }
  }
}

bool SharedStepAction::process(const G4Step* step, G4TouchableHistory*) {
  const Deposit deposit = Deposit::of(*step);
  if (deposit.energy <= 0) {
    return false;
  }
  const G4AffineTransform& toLocal = step->GetPreStepPoint()->GetTouchable()->GetHistory()->GetTopTransform();
  if (!keepsSteps()) {
    m_hits.setPrimary(m_origins->ofCurrentTrack());
    share(deposit, volumeID(step), toLocal);
    return true;
  }
  divide(deposit, volumeID(step), toLocal);
  for (const Piece& piece : m_pieces) {
    if (belongsHere(piece.cellID)) {
      addStep(piece, deposit, *step, toLocal);
    }
  }
  return true;
}

} // namespace calograin

namespace dd4hep::sim {
using CalograinSharedStepAction = calograin::SharedStepAction;
}
DECLARE_GEANT4SENSITIVE(CalograinSharedStepAction)
