#pragma once

#include "geometry/Solids.h"

#include <TGeoMatrix.h>

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

class TGeoMedium;
class TGeoNode;
class TGeoVolume;

namespace calograin::geometry {

struct PlacedSolid {
  const TGeoShape* solid;
  TGeoHMatrix toWorld;
};

/// What a detector is made of, layer by layer. A layer is all that lies in the placements that have its number.
class Contents {
public:
  /// An amount of one material.
  struct Stock {
    double mm3 = 0;
    double density = 0;
    bool sensitive = false;
  };
  /// By the material's name.
  using Stocks = std::map<std::string, Stock>;

  /// Where a line runs through one material, in mm.
  struct Stretch {
    double from, to;
    const TGeoMedium* medium;
    /// None for what lies between the layers, or around them.
    std::optional<int> layer;
  };

  /// `field` is the volume ID that numbers the layers.
  Contents(const TGeoNode& top, const TGeoHMatrix& motherToWorld, std::string field);

  /// By the layer's number, over all modules.
  const std::map<int, Stocks>& layers() const { return m_layers; }
  /// The outermost solids of the layer with the lowest number.
  const std::vector<PlacedSolid>& firstLayer() const { return m_firstLayer; }
  /// In rising order, on a line in the world.
  std::vector<Stretch> along(const Ray& ray) const;

private:
  bool findLayers(const TGeoVolume& volume);
  std::optional<int> layerOf(const TGeoNode& node) const;
  const Stocks& stocksOf(const TGeoVolume& volume);
  void gather(const TGeoNode& node, const TGeoHMatrix& motherToWorld);
  void addToFirstLayer(const TGeoNode& node, const TGeoHMatrix& motherToWorld);
  std::vector<Stretch> trace(const TGeoNode& node, const Ray& inMother, std::optional<int> layer) const;

  const TGeoNode* m_top;
  TGeoHMatrix m_motherToWorld;
  std::string m_field;
  std::unordered_map<const TGeoVolume*, bool> m_holdsLayers;
  std::unordered_map<const TGeoVolume*, Stocks> m_stocks;
  std::map<int, Stocks> m_layers;
  std::vector<PlacedSolid> m_firstLayer;
};

} // namespace calograin::geometry
