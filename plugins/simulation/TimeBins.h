#pragma once

#include <CLHEP/Units/SystemOfUnits.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace calograin {

/// How a cell's deposits are grouped in time: between stated edges, in fine bins, or all in one.
///
/// Fine bins serve a digitiser whose time window is not known yet. Their width is 2.2% of (t + 4 ns), which is 0.1 ns
/// at first and 0.5 ns at 20 ns, so a late deposit never drags a prompt one out of the window.
struct TimeBins {
  /// Rising. They take the place of the fine bins.
  std::vector<double> edges;
  bool fine = false;

  bool keepsTimes() const { return fine || !edges.empty(); }
  int count() const { return usesFineBins() ? fineBins : static_cast<int>(edges.size()) + 1; }

  int of(double time) const {
    if (usesFineBins()) {
      const double doublings = std::log2(1 + std::max(time, 0.0) / linearUpTo);
      return static_cast<int>(std::min(binsPerDoubling * doublings, fineBins - 1.0));
    }
    int bin = 0;
    for (const double edge : edges) {
      bin += time >= edge;
    }
    return bin;
  }

private:
  static constexpr double linearUpTo = 4 * CLHEP::ns;
  static constexpr int binsPerDoubling = 32;
  /// The last one starts at 17 s.
  static constexpr int fineBins = 1024;

  bool usesFineBins() const { return fine && edges.empty(); }
};

} // namespace calograin
