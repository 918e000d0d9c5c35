#include "simulation/Flight.h"

#include <DD4hep/Printout.h>

#include <G4DecayProducts.hh>
#include <G4DecayTable.hh>
#include <G4TransportationManager.hh>
#include <G4VSolid.hh>
#include <Randomize.hh>

#include <limits>
#include <memory>

namespace calograin {
namespace {

  constexpr double never = std::numeric_limits<double>::infinity();
  /// A particle from outside starts this far into the world, so that rounding cannot leave it outside.
  constexpr double pastSurface = 1e-3 * CLHEP::mm;

  double speed(const G4DynamicParticle& particle) { return particle.GetBeta() * CLHEP::c_light; }

  Flight::Point after(const Flight::Leg& leg, double length) {
    return {leg.start.position + length * leg.particle.GetMomentumDirection(),
            leg.start.time + length / speed(leg.particle)};
  }

  double sampleDecayLength(const G4DynamicParticle& particle) {
    const G4ParticleDefinition& kind = *particle.GetDefinition();
    if (kind.GetPDGStable() || kind.GetDecayTable() == nullptr || kind.GetPDGLifeTime() < 0) {
      return never;
    }
    const double betaGamma = particle.GetTotalMomentum() / particle.GetMass();
    return CLHEP::RandExponential::shoot(betaGamma * CLHEP::c_light * kind.GetPDGLifeTime());
  }

  const G4VSolid& worldOf(const G4Navigator& navigator) {
    return *navigator.GetWorldVolume()->GetLogicalVolume()->GetSolid();
  }

} // namespace

Flight::Flight(const G4DynamicParticle& particle, const G4ThreeVector& target, double distance)
    : m_target(target), m_axis(particle.GetMomentumDirection()) {
  m_navigator.SetWorldVolume(
      G4TransportationManager::GetTransportationManager()->GetNavigatorForTracking()->GetWorldVolume());
  if (worldOf(m_navigator).Inside(target) == kOutside) {
    dd4hep::except("calograin", "The gun's position is outside the world. Move the gun.");
  }
  m_legs.push_back({particle, std::nullopt, {target - distance * m_axis, -distance / speed(particle)}});
  if (const double length = sampleDecayLength(particle); length < distance) {
    decay(0, after(m_legs[0], length));
  } else {
    m_legs[0].arrival = {target, 0};
  }
  // Each decay adds legs.
  for (std::size_t index = 1; index < m_legs.size(); ++index) {
    fly(index);
  }
}

void Flight::fly(std::size_t index) {
  Leg& leg = m_legs[index];
  const double length = lengthInVacuum(leg);
  if (const double decayLength = sampleDecayLength(leg.particle); decayLength < length) {
    decay(index, after(leg, decayLength));
  } else if (length < never) {
    leg.arrival = after(leg, length);
  }
}

void Flight::decay(std::size_t index, const Point& point) {
  m_legs[index].decay = point;
  const G4DynamicParticle parent = m_legs[index].particle;
  G4VDecayChannel* channel = parent.GetDefinition()->GetDecayTable()->SelectADecayChannel(parent.GetMass());
  if (channel == nullptr) {
    dd4hep::except("calograin", "Geant4 has no decay for a %s.", parent.GetDefinition()->GetParticleName().c_str());
  }
  const std::unique_ptr<G4DecayProducts> products(channel->DecayIt(parent.GetMass()));
  products->Boost(parent.GetTotalEnergy(), parent.GetMomentumDirection());
  for (int i = 0; i < products->entries(); ++i) {
    m_legs.push_back({*(*products)[i], index, point});
  }
}

double Flight::lengthInVacuum(const Leg& leg) {
  const G4ThreeVector& direction = leg.particle.GetMomentumDirection();
  if (direction.dot(m_axis) <= 0) {
    return never;
  }
  const double toPlane = std::max(0.0, (m_target - leg.start.position).dot(m_axis) / direction.dot(m_axis));

  // Away from the target, the plane cuts into a detector that the beam meets at a slant. The particle must not skip
  // that material, so it leaves the vacuum earlier, by up to eight times its offset. That is enough for 83 degrees.
  double length = toPlane;
  const double offset = (after(leg, toPlane).position - m_target).mag();
  for (const double offsets : {0, 1, 2, 4, 8}) {
    const double shorter = std::max(0.0, toPlane - offsets * offset);
    if (inSight(after(leg, shorter).position)) {
      length = shorter;
      break;
    }
  }

  const G4VSolid& world = worldOf(m_navigator);
  const G4ThreeVector end = after(leg, length).position;
  if (world.Inside(end) == kInside) {
    return length;
  }
  const double toWorld = world.DistanceToIn(end, direction);
  if (toWorld == kInfinity) {
    return never;
  }
  length += toWorld + pastSurface;
  return world.Inside(after(leg, length).position) == kInside ? length : never;
}

bool Flight::inSight(const G4ThreeVector& point) {
  const G4ThreeVector way = point - m_target;
  if (way.mag() < pastSurface) {
    return true;
  }
  const G4ThreeVector direction = way.unit();
  m_navigator.LocateGlobalPointAndSetup(m_target, &direction, false, false);
  const double inWorld = std::min(way.mag(), worldOf(m_navigator).DistanceToOut(m_target, direction) - pastSurface);
  double safety = 0;
  return inWorld <= 0 || m_navigator.ComputeStep(m_target, direction, inWorld, safety) >= inWorld;
}

} // namespace calograin
