#include "geometry/Description.h"

#include "geometry/Calorimeters.h"
#include "geometry/StackLayout.h"

#include <DD4hep/Primitives.h>
#include <DD4hep/ShapeTags.h>
#include <DD4hep/Shapes.h>

#include <TGeoBBox.h>
#include <TGeoManager.h>

#include <algorithm>
#include <format>
#include <set>
#include <sstream>

using nlohmann::json;

namespace calograin {
namespace {

  void streamVolume(std::ostream& out, const TGeoVolume& volume, std::set<const TGeoVolume*>& seen) {
    out << volume.GetName();
    if (!seen.insert(&volume).second) {
      return;
    }
    if (!volume.IsAssembly()) {
      const TGeoMaterial& material = *volume.GetMaterial();
      out << dd4hep::toStringSolid(volume.GetShape(), 9) << material.GetName() << material.GetDensity()
          << dd4hep::Volume(&volume).isSensitive();
      for (int i = 0; i < material.GetNelements(); ++i) {
        double a = 0, z = 0, fraction = 0;
        const_cast<TGeoMaterial&>(material).GetElementProp(a, z, fraction, i);
        out << ' ' << a << ' ' << z << ' ' << fraction;
      }
      for (int i = 0; i < material.GetNconstProperties(); ++i) {
        out << ' ' << material.GetConstProperty(i);
      }
    }
    for (int i = 0; i < volume.GetNdaughters(); ++i) {
      const TGeoNode& node = *volume.GetNode(i);
      for (int k = 0; k < 9; ++k) {
        out << ' ' << node.GetMatrix()->GetRotationMatrix()[k] << ' ' << node.GetMatrix()->GetTranslation()[k / 3];
      }
      streamVolume(out, *node.GetVolume(), seen);
    }
  }

} // namespace

bool isLoneStack(dd4hep::Detector& description) {
  const auto& detectors = description.world().children();
  return description.worldVolume()->GetNdaughters() == 1 && description.fields().empty() &&
         std::ranges::any_of(detectors, [](const auto& named) { return stackLayout(named.second) != nullptr; });
}

std::string hexHash(const std::string& text) { return std::format("{:016x}", dd4hep::detail::hash64(text)); }

std::string fingerprint(dd4hep::Detector& description) {
  std::ostringstream out;
  out.precision(12);
  std::set<const TGeoVolume*> seen;
  streamVolume(out, *description.worldVolume().ptr(), seen);
  for (const auto& [name, constant] : description.constants()) {
    out << name << constant->GetTitle();
  }
  for (const auto& [name, handle] : description.readouts()) {
    const dd4hep::Readout readout = handle;
    out << name << (readout.idSpec().isValid() ? readout.idSpec().fieldDescription() : "");
    if (readout.segmentation().isValid()) {
      for (const auto* parameter : readout.segmentation().parameters()) {
        out << parameter->name() << parameter->value();
      }
    }
  }
  for (double reach = dd4hep::mm; !description.fields().empty() && reach < 10 * dd4hep::m; reach *= 2) {
    out << description.field().magneticField(dd4hep::Position(reach, reach / 2, reach / 3));
  }
  return hexHash(out.str());
}

json describe(dd4hep::Detector& description) {
  return {
      {"version", 1}, {"fingerprint", fingerprint(description)}, {"collections", describeCalorimeters(description)}};
}

} // namespace calograin
