// The DD4hep driver calograin_LayeredStack: boxes of layers of slices, stacked along z. See docs/geometry.md.

#include "geometry/Birks.h"
#include "geometry/Grid.h"
#include "geometry/StackLayout.h"

#include <DD4hep/DetFactoryHelper.h>
#include <DD4hep/Printout.h>

#include <algorithm>
#include <memory>

using namespace dd4hep;

namespace calograin {
namespace {

  constexpr std::size_t maxSlabs = 100'000;

  /// The names of a volume's region, limit set and colours. Any may be empty.
  struct Attributes {
    std::string region, limits, vis;

    /// An element's own, or else those of the element around it. Geant4 would not hand limits down by itself.
    static Attributes of(xml_comp_t element, const Attributes& outer) {
      const auto either = [](const std::string& own, const std::string& other) { return own.empty() ? other : own; };
      return {either(element.regionStr(), outer.region), either(element.limitsStr(), outer.limits), element.visStr()};
    }

    void applyTo(Volume volume, const Detector& description) const {
      volume.setAttributes(description, region, limits, vis);
    }
  };

  struct Slice {
    Material material;
    double thickness;
    bool sensitive;
    Attributes attributes;
  };

  /// The readout's cell-ID fields. DD4hep silently truncates a volume ID that overflows, so we check each value.
  class Fields {
  public:
    Fields(std::string detector, Readout readout) : m_detector(std::move(detector)), m_readout(readout) {}

    bool has(const std::string& name) const {
      const auto& fields = m_readout.idSpec().fields();
      return std::ranges::any_of(fields, [&](const auto& field) { return field.first == name; });
    }

    /// The bits of a value in its field.
    std::uint64_t encode(const std::string& name, long value) const {
      if (!has(name)) {
        except(m_detector, "The readout %s has no field '%s'. Add it to the readout's <id>.", m_readout.name(),
               name.c_str());
      }
      const auto* field = m_readout.idSpec().field(name);
      const long count = 1L << std::min(field->width(), 62U);
      const long lowest = field->isSigned() ? -count / 2 : 0;
      if (value < lowest || value >= lowest + count) {
        except(m_detector,
               "The cell-ID field '%s' holds %ld to %ld, but must hold %ld. In the <id> of %s, give it more bits, "
               "and a negative width if it takes negative values.",
               name.c_str(), lowest, lowest + count - 1, value, m_readout.name());
      }
      return (static_cast<std::uint64_t>(value) << field->offset()) & field->mask();
    }

  private:
    std::string m_detector;
    Readout m_readout;
  };

  int repeatCount(const std::string& detector, xml_comp_t element) {
    const double count = element.hasAttr(_U(repeat)) ? element.attr<double>(_U(repeat)) : 1;
    if (count < 1 || count > maxSlabs || std::abs(count - std::round(count)) > 1e-9) {
      except(detector, "'repeat' is %g. It must be a whole number from 1 to %zu.", count, maxSlabs);
    }
    return static_cast<int>(std::lround(count));
  }

  std::vector<Slice> readSlices(Detector& description, const std::string& detector, xml_comp_t layer,
                                const Attributes& ofLayer) {
    std::vector<Slice> slices;
    for (xml_coll_t element(layer, _U(slice)); element; ++element) {
      const xml_comp_t slice = element;
      const std::string name = slice.materialStr();
      const Material material =
          description.material(description.constants().contains(name) ? description.constantAsString(name) : name);
      if (!(slice.thickness() > 0)) {
        except(detector, "A slice of %s is %g mm thick. Give it a positive thickness, or remove it.", material.name(),
               slice.thickness() / mm);
      }
      if (slice.isSensitive() && lacksBirksConstant(material)) {
        except(detector,
               "The scintillator %s has no Birks constant, so its hadron response would be wrong. Add "
               "<constant name=\"BirksConstant\" value=\"0.07943*mm/MeV\"/> to the material (0 for no saturation).",
               material.name());
      }
      const Slice each{material, slice.thickness(), slice.isSensitive(), Attributes::of(slice, ofLayer)};
      slices.insert(slices.end(), repeatCount(detector, slice), each);
    }
    if (slices.empty()) {
      except(detector, "A <layer> has no <slice>.");
    }
    return slices;
  }

  void checkGrid(const std::string& detector, Readout readout, const Fields& fields, const StackLayout& layout) {
    if (!readout.segmentation().isValid() || readout.segmentation().type() != "CartesianGridXY") {
      except(detector, "The readout %s needs a segmentation of type CartesianGridXY.", readout.name());
    }
    for (const GridAxis& axis : gridAxes(readout.segmentation())) {
      if (!(axis.pitch > 0)) {
        except(detector, "The cell size is %g mm. It must be positive.", axis.pitch);
      }
      const double half = axis.direction == 0 ? layout.halfX : layout.halfY;
      fields.encode(axis.field, axis.firstCell(-half));
      fields.encode(axis.field, axis.lastCell(half));
    }
  }

  void checkFitsWorld(Detector& description, const std::string& detector, const StackLayout& layout) {
    const Box world = description.worldVolume().solid();
    const double reach = std::max(-layout.slabs.front().zLow, layout.slabs.back().zHigh);
    if (layout.halfX >= world.x() / mm || layout.halfY >= world.y() / mm || reach >= world.z() / mm) {
      except(detector,
             "The stack does not fit in the world. world_x, world_y and world_z must exceed %g, %g and %g mm.",
             layout.halfX, layout.halfY, reach);
    }
  }

  Ref_t createStack(Detector& description, xml_h element, SensitiveDetector sensitive) {
    const xml_det_t config = element;
    const std::string name = config.nameStr();
    const xml_dim_t dimensions = config.dimensions();
    const double halfX = dimensions.x() / 2;
    const double halfY = dimensions.y() / 2;
    if (!sensitive.isValid() || !(halfX > 0 && halfY > 0)) {
      except(name, "A stack needs a readout attribute, and positive x and y in <dimensions>.");
    }
    sensitive.setType("calorimeter");
    const Fields fields(name, sensitive.readout());
    const std::uint64_t systemBits = fields.encode("system", config.id());

    auto layout = std::make_unique<StackLayout>();
    layout->halfX = halfX / mm;
    layout->halfY = halfY / mm;
    checkGrid(name, sensitive.readout(), fields, *layout);

    struct Layer {
      Volume volume;
      double centre;
    };
    std::vector<Layer> layers;
    const double front = dimensions.zmin();
    double z = front;
    const Attributes ofStack = Attributes::of(element, {});
    for (xml_coll_t section(config, _U(layer)); section; ++section) {
      layout->periodic = layers.empty();
      const Attributes ofLayer = Attributes::of(section, ofStack);
      const std::vector<Slice> slices = readSlices(description, name, section, ofLayer);
      const int repeat = repeatCount(name, section);
      if (layout->slabs.size() + slices.size() * repeat > maxSlabs) {
        except(name, "The stack has more than %zu slices in all, which is the limit.", maxSlabs);
      }
      double thickness = 0;
      for (const Slice& slice : slices) {
        thickness += slice.thickness;
      }
      const std::string layerName = name + "_layer" + std::to_string(layers.size());
      const Volume layer(layerName, Box(halfX, halfY, thickness / 2), description.air());
      ofLayer.applyTo(layer, description);
      const bool numbered = fields.has("slice") || std::ranges::count(slices, true, &Slice::sensitive) > 1;

      std::vector<std::uint64_t> sliceBits;
      double offset = -thickness / 2;
      int sensors = 0;
      for (const Slice& slice : slices) {
        Volume volume(layerName + "_slice" + std::to_string(sliceBits.size()), Box(halfX, halfY, slice.thickness / 2),
                      slice.material);
        slice.attributes.applyTo(volume, description);
        PlacedVolume placed = layer.placeVolume(volume, Position(0, 0, offset + slice.thickness / 2));
        offset += slice.thickness;
        sliceBits.push_back(slice.sensitive && numbered ? fields.encode("slice", sensors) : 0);
        if (slice.sensitive) {
          volume.setSensitiveDetector(sensitive);
          if (numbered) {
            placed.addPhysVolID("slice", sensors++);
          }
        }
      }

      for (int copy = 0; copy < repeat; ++copy) {
        const int index = static_cast<int>(layers.size());
        const std::uint64_t layerBits = systemBits | fields.encode("layer", index);
        layers.push_back({layer, z + thickness / 2});
        for (std::size_t i = 0; i < slices.size(); ++i) {
          const double low = z;
          z += slices[i].thickness;
          layout->slabs.push_back(
              {low / mm, z / mm, index, slices[i].sensitive, layerBits | sliceBits[i], slices[i].material});
        }
      }
    }
    if (std::ranges::none_of(layout->slabs, &StackLayout::Slab::sensitive)) {
      except(name, "The stack has no sensitive slice. Mark one with sensitive=\"yes\".");
    }
    checkFitsWorld(description, name, *layout);

    DetElement detector(name, config.id());
    const double centre = (front + z) / 2;
    const Volume envelope(name, Box(halfX, halfY, (z - front) / 2), description.air());
    ofStack.applyTo(envelope, description);
    for (int index = 0; const Layer& layer : layers) {
      PlacedVolume placed = envelope.placeVolume(layer.volume, Position(0, 0, layer.centre - centre));
      placed.addPhysVolID("layer", index);
      DetElement(detector, "layer" + std::to_string(index), index).setPlacement(placed);
      ++index;
    }
    PlacedVolume placed = description.pickMotherVolume(detector).placeVolume(envelope, Position(0, 0, centre));
    placed.addPhysVolID("system", config.id());
    detector.setPlacement(placed);
    detector.addExtension<StackLayout>(layout.release());
    return detector;
  }

} // namespace
} // namespace calograin

DECLARE_DETELEMENT(calograin_LayeredStack, calograin::createStack)
