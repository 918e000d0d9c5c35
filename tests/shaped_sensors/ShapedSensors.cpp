// Sensors of any shape, with any IDs: <sensor><shape/><position/><ids name="value"/><insert>a shape</insert></sensor>.
// A <plate> is the same but passive. A detector with mirror="true" is placed with its x reversed.
// A sensor with copies="n" is a parameterised row of n boxes along x, which the field "wafer" numbers. With
// replicated="true" they are replicas.

#include <DD4hep/DetFactoryHelper.h>
#include <XML/Utilities.h>

using namespace dd4hep;

namespace {

Volume volumeOf(Detector& description, xml_comp_t element, const std::string& material) {
  static int number = 0;
  const xml_comp_t shape = element.child(_U(shape));
  return {"part" + std::to_string(number++), xml::createShape(description, shape.typeStr(), shape),
          description.material(material)};
}

Volume rowOf(Detector& description, Volume sensor, int count, bool replicated) {
  const Box box = sensor.solid();
  Volume row(std::string(sensor.name()) + "row", Box(count * box.x(), box.y(), box.z()), description.air());
  const Transform3D first(Position((1 - count) * box.x(), 0, 0)), step(Position(2 * box.x(), 0, 0));
  PlacedVolume placed = replicated ? row.replicate(sensor, Volume::X_axis, count, 2 * box.x(), 0)
                                   : row.paramVolume1D(first, sensor, count, step);
  placed.addPhysVolID("wafer", 0);
  return row;
}

void place(Volume mother, Volume volume, xml_comp_t element) {
  PlacedVolume placed = mother.placeVolume(volume, xml::createTransformation(element));
  const xml_h ids = element.child(_Unicode(ids));
  for (const auto attribute : ids.attributes()) {
    placed.addPhysVolID(xml::_toString(ids.attr_name(attribute)), xml::_toInt(ids.attr_value(attribute)));
  }
}

Ref_t createSensors(Detector& description, xml_h element, SensitiveDetector sensitive) {
  const xml_det_t config = element;
  sensitive.setType("calorimeter");
  const Volume envelope(config.nameStr(), Box(300 * mm, 300 * mm, 50 * mm), description.air());
  for (xml_coll_t each(config, _U(sensor)); each; ++each) {
    Volume sensor = volumeOf(description, each, "Silicon");
    sensor.setSensitiveDetector(sensitive);
    for (xml_coll_t insert(each, _Unicode(insert)); insert; ++insert) {
      sensor.placeVolume(volumeOf(description, insert, "Air"), xml::createTransformation(insert));
    }
    const int copies = each.hasAttr(_Unicode(copies)) ? each.attr<int>(_Unicode(copies)) : 0;
    place(envelope, copies > 0 ? rowOf(description, sensor, copies, each.hasAttr(_Unicode(replicated))) : sensor, each);
  }
  for (xml_coll_t each(config, _Unicode(plate)); each; ++each) {
    place(envelope, volumeOf(description, each, "Lead"), each);
  }
  const Rotation3D mirror(config.hasAttr(_Unicode(mirror)) ? -1 : 1, 0, 0, 0, 1, 0, 0, 0, 1);
  const Transform3D transform(mirror, Position(0, 0, config.id() * 101 * mm));
  DetElement detector(config.nameStr(), config.id());
  detector.setPlacement(description.worldVolume().placeVolume(envelope, transform).addPhysVolID("system", config.id()));
  return detector;
}

} // namespace

DECLARE_DETELEMENT(ShapedSensors, createSensors)
