#pragma once

#include "simulation/Convex.h"

#include <cmath>

namespace calograin {

/// A particle's way over one step: a straight line, or the exact helix of a uniform magnetic field.
class Path {
public:
  struct Point {
    G4ThreeVector position;
    G4ThreeVector direction;
  };

  Path(const G4ThreeVector& origin, const G4ThreeVector& direction) : m_start{origin, direction} {}

  /// `axis` is the field's direction, and `turn` the angle by which the particle turns about it per length.
  ///
  /// Geant4 looks for boundaries along chords with at most a certain `sagitta`, up to the step's `proposed` length. It
  /// overlooks a boundary that a path crosses and crosses back within one chord, and so does this.
  Path(const G4ThreeVector& origin, const G4ThreeVector& direction, const G4ThreeVector& axis, double turn,
       double sagitta, double proposed)
      : m_start{origin, direction}, m_turn(turn), m_across(direction - direction.dot(axis) * axis),
        m_sideways(direction.cross(axis)), m_sagitta(sagitta), m_proposed(proposed) {}

  bool bends() const { return m_turn != 0; }
  const Point& start() const { return m_start; }

  Point at(double length) const {
    const G4ThreeVector straightOn = m_start.position + length * m_start.direction;
    if (!bends()) {
      return {straightOn, m_start.direction};
    }
    const Turn turn = turnOver(length);
    return {straightOn + (turn.sineOverTurn - length) * m_across + turn.versineOverTurn * m_sideways,
            m_start.direction + m_turn * (turn.sineOverTurn * m_sideways - turn.versineOverTurn * m_across)};
  }

  /// The length at which the path first crosses a face outward. Where that is above `limit`, any length above it.
  double lengthTo(const Face& face, double limit) const {
    const double gap = std::max(0.0, face.clearance(m_start.position));
    const double approach = face.outward.dot(m_start.direction);
    if (!bends()) {
      return approach > 0 ? gap / approach : DBL_MAX;
    }
    const double across = face.outward.dot(m_across);
    const double sideways = face.outward.dot(m_sideways);
    // The gap's second derivative is never larger, so a parabola with this curvature cannot step over a crossing.
    const double curvature = std::abs(m_turn) * std::sqrt(across * across + sideways * sideways);
    double length = 0;
    double left = gap;
    double slope = approach;
    const auto moveTo = [&](double next) {
      const Turn turn = turnOver(length = next);
      left = gap - approach * length - across * (turn.sineOverTurn - length) - sideways * turn.versineOverTurn;
      slope = approach + m_turn * (sideways * turn.sineOverTurn - across * turn.versineOverTurn);
    };
    while (true) {
      while (left > arrived || slope <= 0) {
        if (slope <= 0 && curvature == 0) {
          return DBL_MAX;
        }
        const double root = std::sqrt(slope * slope + 2 * curvature * std::max(left, 0.0));
        const double next =
            length + (slope > 0 ? 2 * left / (root + slope) : std::max((root - slope) / curvature, arrived));
        if (next > limit) {
          return next;
        }
        moveTo(next);
      }
      const double crossing = length;
      const bool staysOut = curvature * (m_proposed - crossing) < 2 * slope;
      if (staysOut) {
        return crossing;
      }
      moveTo(endOfChord(crossing));
      if (left <= arrived) {
        return crossing;
      }
    }
  }

private:
  /// How near a face counts as on it. Geant4's own tolerance in a field is a hundred times as large.
  static constexpr double arrived = 1e-5;

  /// sin(a) / turn and (1 - cos(a)) / turn, for the angle a = turn * length.
  struct Turn {
    double sineOverTurn;
    double versineOverTurn;
  };

  Turn turnOver(double length) const {
    const double angle = m_turn * length;
    // Most steps turn by less, and the series is then right to 1e-11.
    constexpr double smallAngle = 0.2;
    if (std::abs(angle) < smallAngle) {
      const double square = angle * angle;
      return {length * (1 + square * (-1. / 6 + square * (1. / 120 - square * (1. / 5040)))),
              length * angle * (1. / 2 + square * (-1. / 24 + square * (1. / 720 - square * (1. / 40320))))};
    }
    return {std::sin(angle) / m_turn, (1 - std::cos(angle)) / m_turn};
  }

  /// The end of the chord that holds a length along the path.
  double endOfChord(double length) const {
    const double radius = m_across.mag() / std::abs(m_turn);
    // A tight spiral stays within any sagitta, but Geant4's integration is not stable over whole turns.
    constexpr double largestTurn = 2.4;
    const double turn = std::min(largestTurn, 2 * std::acos(std::max(-1.0, 1 - m_sagitta / radius)));
    const double chord = turn / std::abs(m_turn);
    return std::min(m_proposed, chord * (std::floor(length / chord) + 1));
  }

  Point m_start;
  double m_turn = 0;
  /// The direction's part across the field, and where that points a quarter of a turn later.
  G4ThreeVector m_across;
  G4ThreeVector m_sideways;
  double m_sagitta = 0;
  double m_proposed = 0;
};

} // namespace calograin
