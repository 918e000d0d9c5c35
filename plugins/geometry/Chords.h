#pragma once

#include "geometry/Solids.h"

#include <TGeoMatrix.h>

#include <array>
#include <vector>

class TGeoVolume;

namespace calograin::geometry {

/// Finds where lines run through a volume's own material, which is its solid less its daughters.
class Chords {
public:
  explicit Chords(const TGeoVolume& volume);

  /// In rising order, on the line through a point in mm along one of the volume's axes.
  std::vector<Chord> along(int axis, std::array<double, 3> point) const;
  std::vector<Chord> along(const Ray& ray) const;

private:
  struct Daughter {
    const TGeoShape* shape;
    TGeoHMatrix toMother;
  };

  void addDaughters(const TGeoVolume& volume, const TGeoHMatrix& toMother);

  const TGeoShape* m_shape;
  std::vector<Daughter> m_daughters;
};

} // namespace calograin::geometry
