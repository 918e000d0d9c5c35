#include "simulation/Patterns.h"

#include <G4VSensitiveDetector.hh>
#include <G4VSolid.hh>

namespace calograin {
namespace {

  /// Where the layers differ, fewer are crossed sooner than their sub-showers would be found.
  constexpr int fewestLayers = 3;
  /// Nodes count patterns in 16 bits.
  constexpr std::size_t mostPatterns = 65535;
  /// A part of the field that is smaller than this share of it is none, and so is such a difference between two fields.
  constexpr double negligibleField = 0.01;
  /// Sub-showers are cut this far before a side, so that a particle is resumed while it is still in the section.
  constexpr double margin = 2 * CLHEP::mm;

  /// One layer of a periodic section, or all of any other.
  std::span<const Slab> unitOf(const Stack& stack, const Section& section) {
    const std::span<const Slab> slabs = stack.slabsOf(section);
    return section.periodic ? slabs.first(slabs.size() / section.layers) : slabs;
  }

  bool areAlike(const Pattern& one, const Pattern& other) {
    const double difference = std::hypot(one.fieldAlong - other.fieldAlong, one.fieldAcross - other.fieldAcross);
    return one.section->periodic == other.section->periodic && one.section->homogeneous == other.section->homogeneous &&
           difference <= negligibleField * one.stack->fieldStrength() &&
           std::ranges::equal(unitOf(*one.stack, *one.section), unitOf(*other.stack, *other.section), &Slab::isLike);
  }

  double diagonalOf(const Stack& stack, const Section& section) {
    const std::span<const Slab> slabs = stack.slabsOf(section);
    double widest = 0;
    for (const Slab& slab : slabs) {
      G4ThreeVector low, high;
      slab.touchable->GetSolid()->BoundingLimits(low, high);
      widest = std::max(widest, (high - low).mag());
    }
    return std::hypot(widest, slabs.back().zHigh - slabs.front().zLow);
  }

} // namespace

Stack Pattern::extended() const {
  const std::span<const Slab> unit = unitOf(*stack, *section);
  int repeats = section->periodic ? 2 * (layers + 1) : 1;
  if (section->homogeneous) {
    repeats = 2 * static_cast<int>(std::ceil(diagonal / unit.front().thickness()));
  }
  std::vector<Slab> slabs;
  double z = 0;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    for (Slab slab : unit) {
      const double thickness = slab.thickness();
      slab.zLow = z;
      slab.zHigh = z += thickness;
      slab.outline = 0;
      slabs.push_back(slab);
    }
  }
  return {std::move(slabs), {Convex::rectangle(-diagonal, diagonal, -diagonal, diagonal)}, {}, {}};
}

Patterns::Patterns(const Survey& survey)
    : m_survey(survey),
      m_resumes(!survey.lone() || survey.stacks().size() != 1 || survey.stacks().front().sections().size() != 1) {
  for (const Stack& stack : survey.stacks()) {
    auto& sites = m_sites.emplace_back();
    for (const Section& section : stack.sections()) {
      const bool useful = (section.periodic || section.layers >= fewestLayers) && m_patterns.size() < mostPatterns;
      sites.push_back(useful ? std::optional(addSite(stack, section)) : std::nullopt);
    }
  }
}

Site Patterns::addSite(const Stack& stack, const Section& section) {
  for (const Slab& slab : stack.slabsOf(section)) {
    if (slab.sensitive) {
      m_served.insert(slab.touchable->GetVolume()->GetLogicalVolume()->GetSensitiveDetector()->GetName());
    }
  }
  const auto fieldPart = [&](double share) { return share > negligibleField ? share * stack.fieldStrength() : 0; };
  const Pattern own{&stack,
                    &section,
                    fieldPart(std::abs(stack.fieldAxis().z())),
                    fieldPart(stack.fieldAxis().perp()),
                    section.layers,
                    diagonalOf(stack, section)};
  auto pattern = std::ranges::find_if(m_patterns, [&](const Pattern& each) { return areAlike(each, own); });
  if (pattern == m_patterns.end()) {
    pattern = m_patterns.insert(pattern, own);
  }
  pattern->layers = std::max(pattern->layers, own.layers);
  pattern->diagonal = std::max(pattern->diagonal, own.diagonal);

  // Between layers a sub-shower is cut exactly, since it has a waypoint on each plane that it crosses.
  const double depthMargin = m_resumes && section.homogeneous ? margin : 0;
  Site site{static_cast<int>(pattern - m_patterns.begin()),
            section.core,
            stack[section.firstSlab].zLow + depthMargin,
            stack[section.endSlab - 1].zHigh - depthMargin,
            {}};
  for (Face& side : site.sides.faces) {
    side.offset -= m_resumes ? margin : 0;
  }
  site.region = site.sides;
  site.region.faces.push_back({{0, 0, -1}, -site.zLow});
  site.region.faces.push_back({{0, 0, 1}, site.zHigh});
  return site;
}

} // namespace calograin
