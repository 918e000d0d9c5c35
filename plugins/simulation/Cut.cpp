#include "simulation/Cut.h"

#include <G4ParticleTable.hh>

namespace calograin {
namespace {

  constexpr double pastFace = 1e-5 * CLHEP::mm;

} // namespace

void Cut::apply(const SubShower& shower, const Offer& offer, const Match& match) {
  const Site& site = *match.site;
  const SubShower::Extent& extent = shower.extent;
  // Neither a turn nor a shear takes a point farther than this from the origin.
  const double reach = extent.radius + std::max(-extent.zLow, extent.zHigh) * (1 + match.z.perp());
  const bool clearOfSides = site.sides.clearance(match.origin) > reach;
  const bool keepsDepths = match.z.z() == 1;
  const double zLow = site.zLow - match.origin.z();
  const double zHigh = site.zHigh - match.origin.z();
  const bool isTimed = match.timeLeft < DBL_MAX;
  m_whole = !isTimed && clearOfSides &&
            (keepsDepths ? extent.zLow >= zLow && extent.zHigh <= zHigh : -reach > zLow && reach < zHigh);
  if (m_whole) {
    return;
  }

  m_reached.resize(std::max(m_reached.size(), shower.waypoints.size()));
  m_reached[0] = true;
  for (std::size_t i = 1; i < shower.waypoints.size(); ++i) {
    const auto& [position, previous] = shower.waypoints[i];
    if (!m_reached[previous]) {
      m_reached[i] = false;
      continue;
    }
    m_reached[i] = clearOfSides && keepsDepths ? position[2] > zLow && position[2] < zHigh
                                               : site.region.contains(match.place(position));
    m_reached[i] &= !isTimed || shower.particles[i].time < match.timeLeft;
    if (!m_reached[i] && !shower.particles.empty()) {
      resume(shower.particles[i], match.place(position), offer, match);
    }
  }
}

void Cut::resume(const SubShower::Particle& particle, G4ThreeVector point, const Offer& offer, const Match& match) {
  const G4ThreeVector along = match.turn(particle.direction);
  // A neutral particle flew straight to its waypoint, and is taken back to where it left.
  double back = 0;
  if (const Convex::Exit exit = match.site->region.exit(point, along); exit.distance < 0 && particle.flight > 0) {
    back = std::min<double>(-exit.distance, particle.flight);
    point += pastFace * exit.face->outward - back * along;
  }
  const Stack& stack = *offer.place.stack;
  const int slab = stack.locate(point);
  if (slab == Stack::outside && m_lone) {
    return;
  }

  const G4AffineTransform& toLocal = stack.toLocal();
  auto* dynamic = new G4DynamicParticle(G4ParticleTable::GetParticleTable()->FindParticle(particle.code),
                                        toLocal.InverseTransformAxis(along.unit()), match.scale * particle.energy);
  const double speed = CLHEP::c_light * dynamic->GetTotalMomentum() / dynamic->GetTotalEnergy();
  const double time = offer.time + particle.time - (back > 0 ? back / speed : 0);
  auto* track = new G4Track(dynamic, time, toLocal.InverseTransformPoint(point));
  track->SetParentID(m_backlog.lastTrackID);
  track->SetTouchableHandle(stack[offer.place.slab].touchable);
  m_backlog.add(track, slab == Stack::outside ? Place() : Place{&stack, slab});
}

} // namespace calograin
