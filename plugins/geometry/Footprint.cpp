#include "geometry/Footprint.h"

#include "geometry/Chords.h"

#include <TGeoVolume.h>

#include <algorithm>
#include <cmath>

namespace calograin::geometry {
namespace {

  class Tracer {
  public:
    Tracer(const TGeoVolume& volume, const View& view) : m_chords(volume), m_view(view) {
      const Bounds bounds(*volume.GetShape());
      m_u = {bounds.low(view.u), bounds.high(view.u)};
    }

    /// Cuts at a few depths give the whole shadow of a flat sensor. That of another grows from them.
    std::vector<double> ends(double v) const {
      std::vector<Chord> cuts;
      for (const double w : {m_view.wLow + edgePrecision, std::lerp(m_view.wLow, m_view.wHigh, 0.4937), //
                             m_view.wHigh - edgePrecision}) {
        std::ranges::copy(m_chords.along(m_view.u, point(0, v, w)), std::back_inserter(cuts));
      }
      const std::vector<double> ends = joined(cuts);
      cuts.clear();
      for (std::size_t i = 0; i < ends.size(); i += 2) {
        const double from = shadowEnd(ends[i], cuts.empty() ? m_u.from : cuts.back().to, v);
        const double to = shadowEnd(ends[i + 1], i + 2 < ends.size() ? ends[i + 2] : m_u.to, v);
        cuts.push_back({from, to});
      }
      return joined(cuts);
    }

  private:
    std::array<double, 3> point(double u, double v, double w) const {
      std::array<double, 3> result{};
      result[m_view.u] = u;
      result[m_view.v] = v;
      result[m_view.w] = w;
      return result;
    }

    bool inShadow(double u, double v) const {
      return std::ranges::any_of(m_chords.along(m_view.w, point(u, v, 0)), [&](const Chord& chord) {
        return std::min(chord.to, m_view.wHigh) - std::max(chord.from, m_view.wLow) > edgePrecision;
      });
    }

    /// Where the shadow ends, between a u in it and a limit.
    double shadowEnd(double u, double limit, double v) const {
      if (std::abs(limit - u) < touching || !inShadow(u + std::copysign(touching, limit - u), v)) {
        return u;
      }
      while (std::abs(limit - u) > edgePrecision) {
        const double middle = (u + limit) / 2;
        (inShadow(middle, v) ? u : limit) = middle;
      }
      return u;
    }

    Chords m_chords;
    View m_view;
    Chord m_u;
  };

} // namespace

std::vector<Polygon> footprint(const TGeoVolume& volume, const View& view) {
  const Tracer tracer(volume, view);
  const Bounds bounds(*volume.GetShape());
  const Chord range{bounds.low(view.v), bounds.high(view.v)};
  return traceOutline([&](double v) { return tracer.ends(v); }, range,
                      {.step = view.pitch, .fewestSteps = 32, .tolerance = 1e-3 * view.pitch});
}

} // namespace calograin::geometry
