#include "simulation/Stack.h"

#include <CLHEP/Units/SystemOfUnits.h>

namespace calograin {
namespace {

  constexpr double sameThickness = 1e-5 * CLHEP::mm;
  constexpr int mostSlabsInLayer = 256;
  /// Fewer repeats are no section of their own, unless they are the whole stack.
  constexpr int fewestRepeats = 4;

  struct Run {
    int period = 0;
    int slabs = 0;
  };

  /// The longest run of equal layers with sensors that starts at a slab.
  Run longestRun(std::span<const Slab> slabs, int first) {
    const int available = static_cast<int>(slabs.size()) - first;
    Run longest;
    bool hasSensor = false;
    for (int period = 1; period <= std::min(mostSlabsInLayer, std::max(available / 2, 1)); ++period) {
      hasSensor |= slabs[first + period - 1].sensitive;
      int length = period;
      while (length < available && slabs[first + length].isLike(slabs[first + length - period])) {
        ++length;
      }
      length -= length % period;
      const bool enough = length >= fewestRepeats * period || length == std::ssize(slabs);
      if (hasSensor && enough && length > longest.slabs) {
        longest = {period, length};
      }
      if (longest.slabs == available) {
        break;
      }
    }
    return longest;
  }

} // namespace

bool Slab::isLike(const Slab& other) const {
  return couple == other.couple && limits == other.limits && sensitive == other.sensitive &&
         std::abs(thickness() - other.thickness()) < sameThickness;
}

Stack::Stack(std::vector<Slab> slabs, std::vector<Convex> outlines, const G4AffineTransform& toLocal,
             const G4ThreeVector& field)
    : m_slabs(std::move(slabs)), m_outlines(std::move(outlines)), m_toLocal(toLocal) {
  setField(field);
  for (int sensors = 0; Slab& slab : m_slabs) {
    slab.sensor = sensors;
    sensors += slab.sensitive;
    if (slab.limits != nullptr && std::ranges::find(m_limits, slab.limits) == m_limits.end()) {
      m_limits.push_back(slab.limits);
    }
  }

  const int count = static_cast<int>(m_slabs.size());
  int unassigned = 0;
  for (int slab = 0; slab < count;) {
    const Run run = longestRun(m_slabs, slab);
    if (run.slabs == 0) {
      ++slab;
      continue;
    }
    addSection(unassigned, slab, 0);
    addSection(slab, slab + run.slabs, run.period);
    slab = unassigned = slab + run.slabs;
  }
  addSection(unassigned, count, 0);
  m_firstSlabs.push_back(count);
  m_fronts.push_back(m_slabs.back().zHigh);
}

void Stack::addSection(int firstSlab, int endSlab, int period) {
  if (firstSlab == endSlab) {
    return;
  }
  const int firstLayer = static_cast<int>(m_firstSlabs.size());
  bool oneOutline = true;
  for (int index = firstSlab; index < endSlab; ++index) {
    Slab& slab = m_slabs[index];
    // With no period, a layer starts at each sensor.
    const bool startsLayer = period > 0 ? (index - firstSlab) % period == 0
                                        : index == firstSlab || (slab.sensitive && !m_slabs[index - 1].sensitive);
    if (startsLayer) {
      m_firstSlabs.push_back(index);
      m_fronts.push_back(slab.zLow);
    }
    slab.layer = static_cast<int>(m_firstSlabs.size()) - 1;
    slab.section = static_cast<int>(m_sections.size());
    oneOutline &= slab.outline == m_slabs[firstSlab].outline;
  }
  const int layers = static_cast<int>(m_firstSlabs.size()) - firstLayer;
  Section section{firstSlab, endSlab, firstLayer, layers, period > 0, period == 1 && oneOutline, {}};
  section.core = coreOf(slabsOf(section));
  m_sections.push_back(std::move(section));
}

// The sides of a stave are a staircase. Each direction that a side faces gives one slanted face under all its steps.
Convex Stack::coreOf(std::span<const Slab> slabs) const {
  struct Step {
    const Slab* slab;
    double offset;
  };
  struct Staircase {
    G4ThreeVector outward;
    std::vector<Step> steps;
  };
  std::vector<Staircase> staircases;
  for (const Slab& slab : slabs) {
    for (const Face& side : m_outlines[slab.outline].faces) {
      constexpr double sameDirection = 1e-14;
      auto found = std::ranges::find_if(
          staircases, [&](const Staircase& each) { return (each.outward - side.outward).mag2() < sameDirection; });
      if (found == staircases.end()) {
        found = staircases.insert(found, {side.outward, {}});
      }
      found->steps.push_back({&slab, side.offset});
    }
  }

  Convex core;
  for (const auto& [outward, steps] : staircases) {
    const double depth = steps.back().slab->zHigh - steps.front().slab->zLow;
    const double slope = (steps.back().offset - steps.front().offset) / depth;
    double offset = DBL_MAX;
    for (const Step& step : steps) {
      offset = std::min({offset, step.offset - slope * step.slab->zLow, step.offset - slope * step.slab->zHigh});
    }
    const G4ThreeVector slanted = outward - G4ThreeVector(0, 0, slope);
    core.faces.push_back({slanted.unit(), offset / slanted.mag()});
  }
  return core;
}

void Stack::setField(const G4ThreeVector& field) {
  m_fieldStrength = field.mag();
  m_fieldAxis = field.unit();
}

int Stack::slabAt(double z) const {
  return static_cast<int>(std::ranges::upper_bound(m_slabs.begin(), m_slabs.end() - 1, z, {}, &Slab::zHigh) -
                          m_slabs.begin());
}

int Stack::locate(const G4ThreeVector& point) const {
  if (!(point.z() > m_fronts.front() && point.z() < m_fronts.back())) {
    return outside;
  }
  const int slab = slabAt(point.z());
  return sidesOf(slab).contains(point) ? slab : outside;
}

} // namespace calograin
