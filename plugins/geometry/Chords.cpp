#include "geometry/Chords.h"

#include <TGeoNode.h>
#include <TGeoVolume.h>

#include <algorithm>

namespace calograin::geometry {
namespace {

  /// More daughters than this are fibres or wires, which leave every cell in place and would take long to trace.
  constexpr std::size_t maxDaughters = 100;

  std::vector<Chord> without(const std::vector<Chord>& chords, const Chord& hole) {
    std::vector<Chord> left;
    for (const Chord& chord : chords) {
      left.push_back({chord.from, std::min(chord.to, hole.from)});
      left.push_back({std::max(chord.from, hole.to), chord.to});
    }
    std::erase_if(left, [](const Chord& chord) { return chord.to <= chord.from; });
    return left;
  }

} // namespace

Chords::Chords(const TGeoVolume& volume) : m_shape(volume.GetShape()) {
  addDaughters(volume, {});
  if (m_daughters.size() > maxDaughters) {
    m_daughters.clear();
  }
}

void Chords::addDaughters(const TGeoVolume& volume, const TGeoHMatrix& toMother) {
  for (int i = 0; i < volume.GetNdaughters() && m_daughters.size() <= maxDaughters; ++i) {
    const TGeoNode& node = *volume.GetNode(i);
    const TGeoHMatrix matrix = toMother * *node.GetMatrix();
    if (node.GetVolume()->IsAssembly()) {
      addDaughters(*node.GetVolume(), matrix);
    } else {
      m_daughters.push_back({node.GetVolume()->GetShape(), matrix});
    }
  }
}

std::vector<Chord> Chords::along(int axis, std::array<double, 3> point) const {
  point[axis] = 0;
  return along({{point[0], point[1], point[2]}, unitVector(axis)});
}

std::vector<Chord> Chords::along(const Ray& ray) const {
  std::vector<Chord> chords = through(*m_shape, ray);
  for (const auto& [shape, toMother] : m_daughters) {
    for (const Chord& hole : through(*shape, ray.inDaughter(toMother))) {
      chords = without(chords, hole);
    }
  }
  std::erase_if(chords, [](const Chord& chord) { return chord.to - chord.from < skin; });
  return chords;
}

} // namespace calograin::geometry
