#include "geometry/Placements.h"

#include <TGeoMatrix.h>
#include <TGeoNode.h>

#include <unordered_map>

namespace calograin {
namespace {

  void setMatrix(TGeoNode* node, TGeoMatrix* matrix) {
    matrix->RegisterYourself();
    static_cast<TGeoNodeMatrix*>(node)->SetMatrix(matrix);
  }

  void centreReplicas(const dd4hep::PlacedVolumeExtension::Parameterisation& row) {
    const auto step = row.trafo1D.first.Translation().Vect();
    double place = -(row.placements.size() - 1.0) / 2;
    for (const dd4hep::PlacedVolume& replica : row.placements) {
      setMatrix(replica.ptr(), new TGeoTranslation(place * step.x(), place * step.y(), place * step.z()));
      ++place;
    }
  }

  /// A reflected volume shares the rules of the original's parameterised rows. Its copies become plain placements.
  void dropParameterisations(const TGeoVolume& reflected) {
    for (int i = 0; i < reflected.GetNdaughters(); ++i) {
      const dd4hep::PlacedVolume placed(reflected.GetNode(i));
      if (placed.data() != nullptr && placed.data()->params != nullptr) {
        auto* plain = new dd4hep::PlacedVolumeExtension;
        plain->volIDs = placed.volIDs();
        placed->SetUserExtension(plain);
      }
      dropParameterisations(*placed->GetVolume());
    }
  }

  void resolveMirror(TGeoNode* node) {
    // Volume::reflect flips the local z, and so does this.
    auto* rotation = new TGeoCombiTrans(*node->GetMatrix());
    rotation->ReflectZ(false, true);
    rotation->SetBit(TGeoMatrix::kGeoReflection, false);
    setMatrix(node, rotation);
    node->SetVolume(dd4hep::Volume(node->GetVolume()).reflect().ptr());
    dropParameterisations(*node->GetVolume());
  }

  /// Returns whether the volume holds a sensor. `done` has that answer for the volumes that were visited.
  bool resolve(dd4hep::Volume volume, std::unordered_map<const TGeoVolume*, bool>& done) {
    if (const auto found = done.find(volume.ptr()); found != done.end()) {
      return found->second;
    }
    bool sensitive = volume.isSensitive();
    for (int i = 0; i < volume->GetNdaughters(); ++i) {
      TGeoNode* node = volume->GetNode(i);
      const dd4hep::Volume daughter = node->GetVolume();
      if (daughter.data() == nullptr || !resolve(daughter, done)) {
        continue;
      }
      sensitive = true;
      const auto* placement = dd4hep::PlacedVolume(node).data();
      const auto* row = placement != nullptr ? placement->params : nullptr;
      if (row != nullptr && (row->flags & dd4hep::Volume::REPLICATED) && row->placements.front().ptr() == node) {
        centreReplicas(*row);
      }
      if (node->GetMatrix()->IsReflection()) {
        resolveMirror(node);
      }
    }
    return done[volume.ptr()] = sensitive;
  }

} // namespace

void resolvePlacements(dd4hep::Detector& description) {
  std::unordered_map<const TGeoVolume*, bool> done;
  resolve(description.worldVolume(), done);
}

} // namespace calograin
