#include "geometry/Outline.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace calograin::geometry {
namespace {

  constexpr double mostLines = 4096;

  /// The region on the line of one v.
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

  /// Appends `next`, after the lines that are needed on the way to it.
  void advance(std::vector<Line>& found, const Line& next, const RegionEnds& ends, double tolerance) {
    if (next.v - found.back().v > edgePrecision) {
      const Line& last = found.back();
      const double v = (last.v + next.v) / 2;
      const Line middle{v, ends(v)};
      bool straight = last.ends.size() == middle.ends.size() && middle.ends.size() == next.ends.size();
      for (std::size_t i = 0; straight && i < middle.ends.size(); ++i) {
        straight = std::abs(middle.ends[i] - (last.ends[i] + next.ends[i]) / 2) < tolerance;
      }
      if (!straight) {
        advance(found, middle, ends, tolerance);
        advance(found, next, ends, tolerance);
        return;
      }
    }
    found.push_back(next);
  }

  /// In rising order of v, and so close that the edges between them are straight.
  std::vector<Line> scan(const RegionEnds& ends, Chord range, const Tracing& tracing) {
    const auto line = [&](double v) { return Line{v, ends(v)}; };
    const double count = std::clamp(std::ceil((range.to - range.from) / tracing.step), tracing.fewestSteps, mostLines);
    // The odd fraction keeps the lines off round numbers, where they would run along a surface.
    constexpr double stagger = 0.381966;
    std::vector<Line> found = {line(range.from + edgePrecision)};
    for (double i = stagger; i < count; ++i) {
      advance(found, line(range.from + (range.to - range.from) * i / count), ends, tracing.tolerance);
    }
    advance(found, line(range.to - edgePrecision), ends, tracing.tolerance);
    return found;
  }

  using Lines = std::span<const Line>;

  /// Appends those of a run's lines, after its first, that a polygon needs (Douglas and Peucker's method).
  void thin(Lines run, double tolerance, std::vector<Line>& kept) {
    const Line &first = run.front(), &last = run.back();
    std::size_t worst = 0;
    double largest = tolerance;
    for (std::size_t i = 1; i + 1 < run.size(); ++i) {
      const double part = (run[i].v - first.v) / (last.v - first.v);
      for (std::size_t end = 0; end < first.ends.size(); ++end) {
        const double error = std::abs(run[i].ends[end] - std::lerp(first.ends[end], last.ends[end], part));
        if (error > largest) {
          largest = error;
          worst = i;
        }
      }
    }
    if (worst == 0) {
      kept.push_back(last);
      return;
    }
    thin(run.first(worst + 1), tolerance, kept);
    thin(run.subspan(worst), tolerance, kept);
  }

  /// One for each chord of lines that all have the same number of chords.
  void addPolygons(Lines run, std::vector<Polygon>& polygons) {
    for (std::size_t i = 0; i < run.front().ends.size() && run.back().v - run.front().v > touching; i += 2) {
      Polygon corners;
      for (const Line& line : run) {
        corners.push_back({line.ends[i + 1], line.v});
      }
      for (auto line = run.rbegin(); line != run.rend(); ++line) {
        corners.push_back({line->ends[i], line->v});
      }
      polygons.push_back(tidy(corners));
    }
  }

} // namespace

std::vector<double> joined(std::vector<Chord> chords) {
  std::ranges::sort(chords, {}, &Chord::from);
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

std::vector<Polygon> traceOutline(const RegionEnds& ends, Chord range, const Tracing& tracing) {
  const std::vector<Line> lines = scan(ends, range, tracing);
  std::vector<Polygon> polygons;
  for (auto first = lines.begin(); first != lines.end();) {
    const auto stop =
        std::find_if(first, lines.end(), [&](const Line& l) { return l.ends.size() != first->ends.size(); });
    std::vector<Line> kept = {*first};
    if (tracing.thinned) {
      thin({first, stop}, tracing.tolerance, kept);
    }
    addPolygons(tracing.thinned ? Lines(kept) : Lines(first, stop), polygons);
    first = stop;
  }
  return polygons;
}

} // namespace calograin::geometry
