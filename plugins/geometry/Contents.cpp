#include "geometry/Contents.h"

#include <DD4hep/Volumes.h>

#include <algorithm>

namespace calograin::geometry {
namespace {

  std::vector<const TGeoNode*> daughters(const TGeoVolume& volume) {
    std::vector<const TGeoNode*> nodes;
    for (int i = 0; i < volume.GetNdaughters(); ++i) {
      nodes.push_back(volume.GetNode(i));
    }
    return nodes;
  }

  std::optional<int> volumeID(const TGeoNode& node, const std::string& field) {
    if (const dd4hep::PlacedVolume placed(&node); placed.data() != nullptr) {
      for (const auto& [name, value] : placed.volIDs()) {
        if (name == field) {
          return value;
        }
      }
    }
    return std::nullopt;
  }

  void add(Contents::Stocks& sum, const std::string& material, const Contents::Stock& more) {
    Contents::Stock& stock = sum[material];
    stock = {stock.mm3 + more.mm3, more.density, stock.sensitive || more.sensitive};
  }

} // namespace

Contents::Contents(const TGeoNode& top, const TGeoHMatrix& motherToWorld, std::string field)
    : m_top(&top), m_motherToWorld(motherToWorld), m_field(std::move(field)) {
  findLayers(*top.GetVolume());
  gather(top, motherToWorld);
}

/// Returns whether there is a numbered placement anywhere inside.
bool Contents::findLayers(const TGeoVolume& volume) {
  if (const auto found = m_holdsLayers.find(&volume); found != m_holdsLayers.end()) {
    return found->second;
  }
  bool holds = false;
  for (const TGeoNode* node : daughters(volume)) {
    holds |= findLayers(*node->GetVolume()) || volumeID(*node, m_field);
  }
  return m_holdsLayers[&volume] = holds;
}

/// Some drivers give a number to an envelope as well. The innermost placement that has one is the layer.
std::optional<int> Contents::layerOf(const TGeoNode& node) const {
  return m_holdsLayers.at(node.GetVolume()) ? std::nullopt : volumeID(node, m_field);
}

const Contents::Stocks& Contents::stocksOf(const TGeoVolume& volume) {
  if (const auto found = m_stocks.find(&volume); found != m_stocks.end()) {
    return found->second;
  }
  Stocks stocks;
  double taken = 0;
  for (const TGeoNode* node : daughters(volume)) {
    for (const auto& [material, stock] : stocksOf(*node->GetVolume())) {
      add(stocks, material, stock);
      taken += stock.mm3;
    }
  }
  if (!volume.IsAssembly()) {
    const dd4hep::Volume handle(&volume);
    const double own = std::max(capacity(*volume.GetShape()) - taken, 0.0);
    const bool sensitive = handle.data() != nullptr && handle.isSensitive();
    add(stocks, volume.GetMedium()->GetName(), {own, volume.GetMaterial()->GetDensity(), sensitive});
  }
  return m_stocks[&volume] = std::move(stocks);
}

void Contents::gather(const TGeoNode& node, const TGeoHMatrix& motherToWorld) {
  const TGeoVolume& volume = *node.GetVolume();
  if (const std::optional<int> layer = layerOf(node)) {
    if (!m_layers.empty() && *layer < m_layers.begin()->first) {
      m_firstLayer.clear();
    }
    Stocks& sum = m_layers[*layer];
    for (const auto& [material, stock] : stocksOf(volume)) {
      add(sum, material, stock);
    }
    if (*layer == m_layers.begin()->first) {
      addToFirstLayer(node, motherToWorld);
    }
  } else if (m_holdsLayers.at(&volume)) {
    const TGeoHMatrix toWorld = motherToWorld * *node.GetMatrix();
    for (const TGeoNode* daughter : daughters(volume)) {
      gather(*daughter, toWorld);
    }
  }
}

void Contents::addToFirstLayer(const TGeoNode& node, const TGeoHMatrix& motherToWorld) {
  const TGeoHMatrix toWorld = motherToWorld * *node.GetMatrix();
  if (!node.GetVolume()->IsAssembly()) {
    m_firstLayer.push_back({node.GetVolume()->GetShape(), toWorld});
    return;
  }
  for (const TGeoNode* daughter : daughters(*node.GetVolume())) {
    addToFirstLayer(*daughter, toWorld);
  }
}

std::vector<Contents::Stretch> Contents::along(const Ray& ray) const {
  return trace(*m_top, ray.inDaughter(m_motherToWorld), std::nullopt);
}

std::vector<Contents::Stretch> Contents::trace(const TGeoNode& node, const Ray& inMother,
                                               std::optional<int> layer) const {
  const TGeoVolume& volume = *node.GetVolume();
  const Ray ray = inMother.inDaughter(*node.GetMatrix());
  std::vector<Chord> chords;
  if (!volume.IsAssembly()) {
    chords = through(*volume.GetShape(), ray);
    if (chords.empty()) {
      return {};
    }
  }
  layer = layer ? layer : layerOf(node);
  std::vector<Stretch> inner;
  for (const TGeoNode* daughter : daughters(volume)) {
    std::ranges::copy(trace(*daughter, ray, layer), std::back_inserter(inner));
  }
  std::ranges::stable_sort(inner, {}, &Stretch::from);

  // The volume's own material fills what its daughters leave.
  std::vector<Stretch> all;
  const auto fill = [&](double from, double to) {
    if (to - from > skin) {
      all.push_back({from, to, volume.GetMedium(), layer});
    }
  };
  auto next = inner.begin();
  for (const Chord& chord : chords) {
    double reached = chord.from;
    for (; next != inner.end() && next->from < chord.to; ++next) {
      fill(reached, next->from);
      all.push_back(*next);
      reached = std::max(reached, next->to);
    }
    fill(reached, chord.to);
  }
  all.insert(all.end(), next, inner.end());
  return all;
}

} // namespace calograin::geometry
