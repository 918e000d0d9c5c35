#include "geometry/Mirrors.h"

#include <TGeoMatrix.h>
#include <TGeoNode.h>

#include <unordered_map>

namespace calograin {
namespace {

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
      auto* placement = dynamic_cast<TGeoNodeMatrix*>(node);
      if (placement != nullptr && node->GetMatrix()->IsReflection()) {
        // Volume::reflect flips the local z, and so does this.
        auto* rotation = new TGeoCombiTrans(*node->GetMatrix());
        rotation->ReflectZ(false, true);
        rotation->SetBit(TGeoMatrix::kGeoReflection, false);
        rotation->RegisterYourself();
        placement->SetMatrix(rotation);
        placement->SetVolume(daughter.reflect().ptr());
      }
    }
    return done[volume.ptr()] = sensitive;
  }

} // namespace

void resolveMirrors(dd4hep::Detector& description) {
  std::unordered_map<const TGeoVolume*, bool> done;
  resolve(description.worldVolume(), done);
}

} // namespace calograin
