// A stack whose cells are volumes, so that Geant4 itself ends a step at every cell edge.

#include <DD4hep/DetFactoryHelper.h>

#include <cmath>

using namespace dd4hep;

namespace {

Volume cellPlane(double width, double size, double thickness, Material material, SensitiveDetector sensitive) {
  Volume cell("cell", Box(size / 2, size / 2, thickness / 2), material);
  cell.setSensitiveDetector(sensitive);
  const Volume row("row", Box(width / 2, size / 2, thickness / 2), material);
  const Volume plane("plane", Box(width / 2, width / 2, thickness / 2), material);
  for (int i = 0; i < std::lround(width / size); ++i) {
    const double centre = (i + 0.5) * size - width / 2;
    row.placeVolume(cell, Position(centre, 0, 0)).addPhysVolID("x", i);
    plane.placeVolume(row, Position(0, centre, 0)).addPhysVolID("y", i);
  }
  return plane;
}

Ref_t createStack(Detector& description, xml_h element, SensitiveDetector sensitive) {
  const xml_det_t config = element;
  const xml_comp_t section = config.child(_U(layer));
  const double width = config.dimensions().x();
  const double size = description.constant<double>("cell_size");
  sensitive.setType("calorimeter");

  const Assembly layer("layer");
  double depth = 0;
  for (xml_coll_t slices(section, _U(slice)); slices; ++slices) {
    const xml_comp_t slice = slices;
    const Material material = description.material(description.constantAsString(slice.materialStr()));
    const double thickness = slice.thickness();
    layer.placeVolume(slice.isSensitive() ? cellPlane(width, size, thickness, material, sensitive)
                                          : Volume("slice", Box(width / 2, width / 2, thickness / 2), material),
                      Position(0, 0, depth + thickness / 2));
    depth += thickness;
  }

  const Assembly stack("stack");
  for (int i = 0; i < section.repeat(); ++i) {
    stack.placeVolume(layer, Position(0, 0, config.dimensions().zmin() + i * depth)).addPhysVolID("layer", i);
  }
  DetElement detector(config.nameStr(), config.id());
  detector.setPlacement(description.worldVolume().placeVolume(stack).addPhysVolID("system", config.id()));
  return detector;
}

} // namespace

DECLARE_DETELEMENT(RealCells, createStack)
