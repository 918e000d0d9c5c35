#include "geometry/Layering.h"

#include <DD4hep/DD4hepUnits.h>

#include <TGeoMedium.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace calograin::geometry {
namespace {

  using Stretches = std::vector<Contents::Stretch>;

  /// Plates would need one line. More average over layers of tiles or fibres.
  constexpr int linesPerDetector = 64;
  /// A detector of very many slices gets fewer lines, so that it takes no longer than about this many stretches.
  constexpr std::size_t mostStretches = 100'000;
  /// How many of a detector's lines are followed into other detectors.
  constexpr std::size_t linesKept = 4;
  /// Lengths that differ by less than this many mm are equal.
  constexpr double tolerance = 1e-4;
  /// In g/cm³. What is lighter does not mark a detector's front.
  constexpr double gasDensity = 0.01;
  constexpr double mm3PerLitre = 1e6;

  /// A way across layers, in the frame of a solid.
  struct Heading {
    static constexpr int radial = 3;
    int axis;
    int sign;

    Ray from(const Vector& point) const {
      return {point, sign * (axis == radial ? Vector(point.x(), point.y(), 0).Unit() : unitVector(axis))};
    }
  };

  double lengthOf(const Stretches& passage) {
    return passage.empty() ? std::numeric_limits<double>::infinity() : passage.back().to - passage.front().from;
  }

  /// The stretches from one in a layer, for as long as the layers' numbers do not fall.
  Stretches rising(const Stretches& stretches, std::size_t first) {
    std::size_t last = first;
    for (std::size_t i = first; i < stretches.size(); ++i) {
      if (stretches[i].layer && *stretches[i].layer < *stretches[last].layer) {
        break;
      }
      last = stretches[i].layer ? i : last;
    }
    return {stretches.begin() + first, stretches.begin() + last + 1};
  }

  std::size_t countLayers(const Stretches& run) {
    std::size_t count = 0;
    std::optional<int> last;
    for (const Contents::Stretch& stretch : run) {
      if (stretch.layer && stretch.layer != last) {
        last = stretch.layer;
        ++count;
      }
    }
    return count;
  }

  /// Where the plates in front of a first layer start. Those that are nearer to an earlier layer on the line belong to
  /// the detector's other side.
  std::size_t frontOf(const Stretches& stretches, std::size_t first) {
    std::size_t outside = first;
    while (outside > 0 && !stretches[outside - 1].layer) {
      --outside;
    }
    for (std::size_t i = outside; i < first; ++i) {
      const bool ours = outside == 0 || 2 * stretches[i].from > stretches[outside - 1].to + stretches[first].from;
      if (ours && stretches[i].medium->GetMaterial()->GetDensity() > gasDensity) {
        return i;
      }
    }
    return first;
  }

  /// What lines meet from the end of one layer to the end of the next, as their mean.
  struct Crossing {
    Depth depth;
    double mmInLayer = 0;
    /// Of plates in front of the layer's volumes, for each mm² of them.
    Contents::Stocks plates;

    void add(const Contents::Stretch& stretch, double weight) {
      const TGeoMaterial& material = *stretch.medium->GetMaterial();
      const double length = weight * (stretch.to - stretch.from);
      depth.radiationLengths += length * dd4hep::mm / material.GetRadLen();
      depth.interactionLengths += length * dd4hep::mm / material.GetIntLen();
      if (stretch.layer) {
        mmInLayer += length;
      } else {
        Contents::Stock& plate = plates[stretch.medium->GetName()];
        plate = {plate.mm3 + length, material.GetDensity()};
      }
    }
  };

  /// Plates that lie outside a layer's volumes are taken to have the layer's area.
  Layering::Layer withAbsorber(const Depth& end, Contents::Stocks stocks, const Crossing& crossing) {
    double area = 0;
    for (const auto& [material, stock] : stocks) {
      area += stock.mm3 / crossing.mmInLayer;
    }
    for (const auto& [material, plate] : crossing.plates) {
      stocks[material].mm3 += plate.mm3 * area;
      stocks[material].density = plate.density;
    }
    const auto kg = [](const auto& entry) { return entry.second.mm3 / mm3PerLitre * entry.second.density; };
    const auto& heaviest = *std::ranges::max_element(stocks, {}, kg);
    return {end, heaviest.first, kg(heaviest), heaviest.second.sensitive};
  }

} // namespace

Layering::Layering(Contents contents, std::optional<int> normal) : m_contents(std::move(contents)) {
  if (const std::vector<Passage> passages = findPassages(normal); !passages.empty()) {
    measure(passages);
  }
}

/// The shortest one on a line, which may cross a barrel twice. It is empty if the line misses a layer.
Layering::Passage Layering::passage(const Stretches& stretches) const {
  const int firstLayer = m_contents.layers().begin()->first;
  Passage best;
  for (std::size_t i = 0; i < stretches.size(); ++i) {
    const bool continues =
        i > 0 && stretches[i - 1].layer == firstLayer && stretches[i].from < stretches[i - 1].to + tolerance;
    if (stretches[i].layer != firstLayer || continues) {
      continue;
    }
    Passage run = rising(stretches, i);
    run.insert(run.begin(), stretches.begin() + frontOf(stretches, i), stretches.begin() + i);
    if (countLayers(run) == m_contents.layers().size() && lengthOf(run) < lengthOf(best)) {
      best = std::move(run);
    }
  }
  return best;
}

std::vector<Layering::Passage> Layering::findPassages(std::optional<int> normal) {
  std::vector<Heading> headings;
  for (const int axis : {2, 1, 0, Heading::radial}) {
    if (m_contents.layers().size() > 1 || axis == normal.value_or(axis)) {
      headings.insert(headings.end(), {{axis, 1}, {axis, -1}});
    }
  }
  const std::vector<PlacedSolid>& starts = m_contents.firstLayer();
  std::map<const TGeoShape*, std::vector<Vector>> points;
  std::vector<std::pair<Ray, Passage>> found;
  std::size_t work = 0;
  for (int line = 0; line < linesPerDetector && !starts.empty() && (found.empty() || work < mostStretches); ++line) {
    const PlacedSolid& start = starts[line * starts.size() / linesPerDetector];
    if (!points.contains(start.solid)) {
      points[start.solid] = pointsIn(*start.solid, linesPerDetector);
    }
    const std::vector<Vector>& inside = points[start.solid];
    if (inside.empty()) {
      continue;
    }
    // The points lie in order across the solid. The stride takes the middle first, and then spreads over the rest.
    constexpr int stride = 39;
    const Vector& point = inside[(inside.size() / 2 + line * stride) % inside.size()];

    // The heading that crosses all layers in the shortest distance is the normal, and serves all later lines.
    Passage best;
    Heading across{};
    for (const Heading& heading : headings) {
      Passage trial = passage(m_contents.along(heading.from(point).inMother(start.toWorld)));
      if (lengthOf(trial) < lengthOf(best) - tolerance) {
        best = std::move(trial);
        across = heading;
      }
    }
    if (!best.empty()) {
      headings = {across};
      work += best.size();
      found.emplace_back(across.from(point).inMother(start.toWorld), std::move(best));
    }
  }

  // A line near an edge may go on in another module, at a slant. Only those of the usual length count.
  std::vector<double> lengths;
  for (const auto& [ray, each] : found) {
    lengths.push_back(lengthOf(each));
  }
  std::ranges::sort(lengths);
  std::vector<Passage> passages;
  for (auto& [ray, each] : found) {
    if (std::abs(lengthOf(each) - lengths[(lengths.size() - 1) / 2]) < tolerance) {
      passages.push_back(std::move(each));
      m_rays.push_back(ray);
    }
  }
  m_rays.resize(std::min(m_rays.size(), linesKept));
  return passages;
}

void Layering::measure(const std::vector<Passage>& passages) {
  const double weight = 1.0 / passages.size();
  std::map<int, Crossing> crossings;
  for (const Passage& each : passages) {
    // Backwards, so that what lies between two layers goes to the one behind it.
    Crossing* crossing = nullptr;
    for (std::size_t i = each.size(); i-- > 0;) {
      crossing = each[i].layer ? &crossings[*each[i].layer] : crossing;
      crossing->add(each[i], weight);
      crossing->depth.length += weight * (each[i].to - (i > 0 ? each[i - 1].to : each[i].from));
    }
  }
  Depth end;
  for (const auto& [number, crossing] : crossings) {
    end = end + crossing.depth;
    m_layers[number] = withAbsorber(end, m_contents.layers().at(number), crossing);
  }
}

bool Layering::precedes(const Layering& other) const {
  const auto inOrder = [&](const Ray& ray) {
    const Stretches ours = m_contents.along(ray);
    const Passage first = passage(ours);
    if (first.empty()) {
      return false;
    }
    const Passage second = other.passage(other.m_contents.along(ray));
    // A detector that surrounds the other is met before it too, on the far side.
    const auto isBehind = [&](const auto& each) { return each.layer && each.to > second.front().from + tolerance; };
    return !second.empty() && std::ranges::none_of(ours, isBehind);
  };
  // Either may be the narrower.
  return std::ranges::any_of(m_rays, inOrder) || std::ranges::any_of(other.m_rays, inOrder);
}

} // namespace calograin::geometry
