#include "geometry/Footprint.h"

#include "geometry/Chords.h"

#include <DD4hep/DD4hepUnits.h>

#include <TGeoBBox.h>
#include <TGeoVolume.h>

#include <algorithm>
#include <cmath>

namespace calograin {
namespace {

  /// Edges are found to this many mm.
  constexpr double precision = 4e-7;
  /// Points this close to a surface, or to a straight line, are on it.
  constexpr double touching = 1e-5;
  constexpr double curveTolerance = 1e-3;
  constexpr double fewestLines = 32, mostLines = 4096;

  /// The footprint on the line of one v.
  struct Line {
    double v;
    /// The values of u at which it starts and stops, in turn.
    std::vector<double> ends;
  };

  /// Leaves out the corners on straight edges, and the digits that mean nothing.
  Polygon tidy(const Polygon& corners) {
    Polygon kept;
    for (std::size_t i = 0; i < corners.size(); ++i) {
      const auto [u, v] = corners[i];
      if (!kept.empty() && i + 1 < corners.size()) {
        const auto [u0, v0] = kept.back();
        const auto [u1, v1] = corners[i + 1];
        const bool between = (u - u0) * (u1 - u) + (v - v0) * (v1 - v) >= 0;
        const double twiceArea = std::abs((u - u0) * (v1 - v0) - (v - v0) * (u1 - u0));
        if (between && twiceArea <= touching / 10 * std::hypot(u1 - u0, v1 - v0)) {
          continue;
        }
      }
      kept.push_back(corners[i]);
    }
    for (auto& [u, v] : kept) {
      u = std::round(u * 1e6) / 1e6;
      v = std::round(v * 1e6) / 1e6;
    }
    return kept;
  }

  class Tracer {
  public:
    Tracer(const TGeoVolume& volume, const View& view) : m_chords(volume), m_view(view) {
      const auto* box = static_cast<const TGeoBBox*>(volume.GetShape());
      const double half[3] = {box->GetDX(), box->GetDY(), box->GetDZ()};
      const auto extent = [&](int axis) {
        const double centre = box->GetOrigin()[axis];
        return Chord{(centre - half[axis]) / dd4hep::mm, (centre + half[axis]) / dd4hep::mm};
      };
      m_u = extent(view.u);
      m_v = extent(view.v);
    }

    /// In rising order of v, and so close that the edges between them are straight.
    std::vector<Line> lines() const {
      const double count = std::clamp(std::ceil((m_v.to - m_v.from) / m_view.pitch), fewestLines, mostLines);
      // The odd fraction keeps the lines off round numbers, where they would run along a surface.
      constexpr double stagger = 0.381966;
      std::vector<Line> found = {line(m_v.from + precision)};
      for (double i = stagger; i < count; ++i) {
        advance(found, line(m_v.from + (m_v.to - m_v.from) * i / count));
      }
      advance(found, line(m_v.to - precision));
      return found;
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
        return std::min(chord.to, m_view.wHigh) - std::max(chord.from, m_view.wLow) > precision;
      });
    }

    /// Where the shadow ends, between a u in it and a limit.
    double shadowEnd(double u, double limit, double v) const {
      if (std::abs(limit - u) < touching || !inShadow(u + std::copysign(touching, limit - u), v)) {
        return u;
      }
      while (std::abs(limit - u) > precision) {
        const double middle = (u + limit) / 2;
        (inShadow(middle, v) ? u : limit) = middle;
      }
      return u;
    }

    /// Cuts at a few depths give the whole shadow of a flat sensor. That of another grows from them.
    Line line(double v) const {
      std::vector<Chord> cuts;
      for (const double w : {m_view.wLow + precision, std::lerp(m_view.wLow, m_view.wHigh, 0.4937), //
                             m_view.wHigh - precision}) {
        std::ranges::copy(m_chords.along(m_view.u, point(0, v, w)), std::back_inserter(cuts));
      }
      std::ranges::sort(cuts, {}, &Chord::from);
      std::vector<double> ends = joined(cuts);
      cuts.clear();
      for (std::size_t i = 0; i < ends.size(); i += 2) {
        const double from = shadowEnd(ends[i], cuts.empty() ? m_u.from : cuts.back().to, v);
        const double to = shadowEnd(ends[i + 1], i + 2 < ends.size() ? ends[i + 2] : m_u.to, v);
        cuts.push_back({from, to});
      }
      return {v, joined(cuts)};
    }

    /// The ends of the union of chords that are in order of their starts.
    static std::vector<double> joined(const std::vector<Chord>& chords) {
      std::vector<double> ends;
      for (const Chord& chord : chords) {
        if (!ends.empty() && chord.from < ends.back() + touching) {
          ends.back() = std::max(ends.back(), chord.to);
        } else {
          ends.insert(ends.end(), {chord.from, chord.to});
        }
      }
      return ends;
    }

    /// Appends `next`, after the lines that are needed on the way to it.
    void advance(std::vector<Line>& found, const Line& next) const {
      if (next.v - found.back().v > precision) {
        const Line& last = found.back();
        const Line middle = line((last.v + next.v) / 2);
        bool straight = last.ends.size() == middle.ends.size() && middle.ends.size() == next.ends.size();
        for (std::size_t i = 0; straight && i < middle.ends.size(); ++i) {
          straight = std::abs(middle.ends[i] - (last.ends[i] + next.ends[i]) / 2) < curveTolerance * m_view.pitch;
        }
        if (!straight) {
          advance(found, middle);
          advance(found, next);
          return;
        }
      }
      found.push_back(next);
    }

    Chords m_chords;
    View m_view;
    Chord m_u, m_v;
  };

} // namespace

std::vector<Polygon> footprint(const TGeoVolume& volume, const View& view) {
  const std::vector<Line> lines = Tracer(volume, view).lines();
  std::vector<Polygon> polygons;
  // Each run of lines with the same number of chords gives one polygon for each chord.
  for (auto first = lines.begin(); first != lines.end();) {
    const auto stop =
        std::find_if(first, lines.end(), [&](const Line& l) { return l.ends.size() != first->ends.size(); });
    for (std::size_t i = 0; i < first->ends.size() && std::prev(stop)->v - first->v > touching; i += 2) {
      Polygon corners;
      for (auto line = first; line != stop; ++line) {
        corners.push_back({line->ends[i + 1], line->v});
      }
      for (auto line = std::reverse_iterator(stop); line.base() != first; ++line) {
        corners.push_back({line->ends[i], line->v});
      }
      polygons.push_back(tidy(corners));
    }
    first = stop;
  }
  return polygons;
}

} // namespace calograin
