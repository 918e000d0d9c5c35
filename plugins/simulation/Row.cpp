#include "simulation/Row.h"

#include "simulation/Outline.h"

#include <CLHEP/Units/SystemOfUnits.h>
#include <G4Field.hh>
#include <G4FieldManager.hh>
#include <G4Navigator.hh>
#include <G4TransportationManager.hh>
#include <G4VoxelLimits.hh>

#include <deque>

namespace calograin {
namespace {

  /// A gap that is thinner than this is taken for a rounding error.
  constexpr double thinnest = 1e-6 * CLHEP::mm;
  /// A field is uniform where it differs by less than this share of its strength, or by less than the weakest field.
  constexpr double fieldTolerance = 0.01;
  constexpr double weakestField = 1e-4 * CLHEP::tesla;

  /// A daughter must reach this far into a gap to end it.
  constexpr double touching = 1e-4 * CLHEP::mm;

  struct Piece {
    Slab slab;
    Outline outline;

    /// It lies between the daughters of a volume.
    bool isGap() const { return slab.touchable->GetVolume()->GetLogicalVolume()->GetNoDaughters() > 0; }
  };

  /// Whether no daughter of a gap's volume reaches into the box around it.
  bool isEmpty(const Piece& gap, const G4AffineTransform& toStack) {
    const auto [left, right] = std::ranges::minmax(gap.outline.corners, {}, &G4ThreeVector::getX);
    const auto [bottom, top] = std::ranges::minmax(gap.outline.corners, {}, &G4ThreeVector::getY);
    const double inset = std::min(touching, gap.slab.thickness() / 4);
    G4VoxelLimits box;
    box.AddLimit(kXAxis, left.x() + touching, right.x() - touching);
    box.AddLimit(kYAxis, bottom.y() + touching, top.y() - touching);
    box.AddLimit(kZAxis, gap.slab.zLow + inset, gap.slab.zHigh - inset);

    const G4LogicalVolume& volume = *gap.slab.touchable->GetVolume()->GetLogicalVolume();
    for (std::size_t i = 0; i < volume.GetNoDaughters(); ++i) {
      const G4VPhysicalVolume& daughter = *volume.GetDaughter(i);
      const G4AffineTransform placement =
          G4AffineTransform(daughter.GetRotation(), daughter.GetTranslation()) * toStack;
      double low = 0, high = 0;
      if (daughter.IsReplicated() ||
          daughter.GetLogicalVolume()->GetSolid()->CalculateExtent(kZAxis, box, placement, low, high)) {
        return false;
      }
    }
    return true;
  }

  class Row {
  public:
    Row(const G4AffineTransform& toLocal, bool (*isSensor)(const G4LogicalVolume&))
        : m_toLocal(toLocal), m_isSensor(isSensor), m_field(fieldAt({})) {
      m_navigator.SetWorldVolume(
          G4TransportationManager::GetTransportationManager()->GetNavigatorForTracking()->GetWorldVolume());
    }

    std::optional<Stack> find() {
      const std::optional<Piece> sensor = pieceAfter(-distanceToBoundary(0, -1), 1, nullptr);
      if (!sensor || !sensor->slab.sensitive) {
        return {};
      }
      std::deque<Piece> pieces{*sensor};
      while (auto piece = pieceAfter(pieces.back().slab.zHigh, 1, &pieces.back())) {
        pieces.push_back(std::move(*piece));
      }
      while (auto piece = pieceAfter(pieces.front().slab.zLow, -1, &pieces.front())) {
        pieces.push_front(std::move(*piece));
      }
      while (pieces.back().isGap()) {
        pieces.pop_back();
      }
      while (pieces.front().isGap()) {
        pieces.pop_front();
      }

      std::vector<Slab> slabs;
      std::vector<Convex> outlines;
      for (auto& [slab, outline] : pieces) {
        if (outlines.empty() || !areAlike(outlines.back(), outline.sides)) {
          outlines.push_back(std::move(outline.sides));
        }
        slab.outline = static_cast<int>(outlines.size()) - 1;
        slabs.push_back(slab);
      }
      return Stack(std::move(slabs), std::move(outlines), m_toLocal,
                   m_field.mag() > weakestField ? m_field : G4ThreeVector());
    }

  private:
    static bool areAlike(const Convex& one, const Convex& other) {
      return std::ranges::equal(one.faces, other.faces, [](const Face& a, const Face& b) {
        return (a.outward - b.outward).mag2() < 1e-20 && std::abs(a.offset - b.offset) < 1e-9 * CLHEP::mm;
      });
    }

    G4ThreeVector fieldAt(const G4ThreeVector& local) const {
      const G4Field* field = G4TransportationManager::GetTransportationManager()->GetFieldManager()->GetDetectorField();
      if (field == nullptr) {
        return {};
      }
      const G4ThreeVector global = m_toLocal.InverseTransformPoint(local);
      const double point[4] = {global.x(), global.y(), global.z(), 0};
      double values[G4Field::MAX_NUMBER_OF_COMPONENTS] = {};
      field->GetFieldValue(point, values);
      return m_toLocal.TransformAxis({values[0], values[1], values[2]});
    }

    /// Samples the field in the middle, halfway to each corner, and just inside the corners.
    bool hasUniformField(const Outline& outline, double z) const {
      return std::ranges::all_of(outline.corners, [&](const G4ThreeVector& corner) {
        return std::ranges::all_of(std::array{0.0, 0.5, 0.9999}, [&](double fraction) {
          const G4ThreeVector difference = fieldAt(fraction * corner + G4ThreeVector(0, 0, z)) - m_field;
          return difference.mag() <= fieldTolerance * m_field.mag() + weakestField;
        });
      });
    }

    const G4VPhysicalVolume* locate(double z, int sense) {
      const G4ThreeVector direction = m_toLocal.InverseTransformAxis({0, 0, 1.0 * sense});
      return m_navigator.LocateGlobalPointAndSetup(m_toLocal.InverseTransformPoint({0, 0, z}), &direction, false,
                                                   false);
    }

    double distanceToBoundary(double z, int sense) {
      locate(z, sense);
      double safety = 0;
      return m_navigator.ComputeStep(m_toLocal.InverseTransformPoint({0, 0, z}),
                                     m_toLocal.InverseTransformAxis({0, 0, 1.0 * sense}), kInfinity, safety);
    }

    /// The slab that starts at a depth, toward rising z or against it. Nothing where the row ends.
    std::optional<Piece> pieceAfter(double z, int sense, const Piece* last) {
      const double inside = z + sense * thinnest;
      const G4VPhysicalVolume* placed = locate(inside, sense);
      if (placed == nullptr) {
        return {};
      }
      const G4TouchableHandle touchable = m_navigator.CreateTouchableHistory();
      for (int depth = 0; depth < touchable->GetHistoryDepth(); ++depth) {
        if (touchable->GetVolume(depth)->IsParameterised()) {
          return {};
        }
      }
      const G4LogicalVolume& volume = *placed->GetLogicalVolume();
      const bool sensitive = volume.GetSensitiveDetector() != nullptr;
      if ((sensitive && !m_isSensor(volume)) || volume.GetFieldManager() != nullptr) {
        return {};
      }

      const double end = inside + sense * distanceToBoundary(inside, sense);
      const auto [zLow, zHigh] = std::minmax(z, end);
      const G4AffineTransform toVolume = m_toLocal.Inverse() * touchable->GetHistory()->GetTopTransform();
      const std::optional<Outline> outline = outlineOf(*volume.GetSolid(), toVolume, zLow, zHigh);
      if (!outline) {
        return {};
      }
      Piece piece{{zLow, zHigh, 0, touchable, volume.GetMaterialCutsCouple(), volume.GetUserLimits(), sensitive},
                  *outline};
      if (piece.isGap()) {
        if (last == nullptr) {
          return {};
        }
        // A gap may be as wide as the world. Only its part behind the last slab is of use, and need be empty.
        const auto isInGap = [&](const G4ThreeVector& corner) { return outline->sides.clearance(corner) > -thinnest; };
        if (std::ranges::all_of(last->outline.corners, isInGap)) {
          piece.outline = last->outline;
        }
        if (!isEmpty(piece, toVolume.Inverse())) {
          return {};
        }
      }
      return hasUniformField(piece.outline, (zLow + zHigh) / 2) ? std::optional(piece) : std::nullopt;
    }

    const G4AffineTransform& m_toLocal;
    bool (*m_isSensor)(const G4LogicalVolume&);
    const G4ThreeVector m_field;
    G4Navigator m_navigator;
  };

} // namespace

std::optional<Stack> stackThrough(const G4AffineTransform& toLocal, bool (*isSensor)(const G4LogicalVolume&)) {
  return Row(toLocal, isSensor).find();
}

} // namespace calograin
