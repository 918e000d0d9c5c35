#include "simulation/Scorer.h"

#include <Randomize.hh>

namespace calograin {
namespace {

  /// A particle whose node has fewer entries stays with Geant4.
  constexpr std::size_t fewestEntries = 3;

  /// Beyond 60 degrees, a shear would distort a sub-shower by more than it gains.
  constexpr double leastShearedCosine = 0.5;

  /// Where the axes of a recorded sub-shower point, so that its particle flies along `direction`.
  ///
  /// In a stack it can turn only about z, and keeps the polar angle of its node. A shear, which leaves every deposit in
  /// its layer, makes up the difference. Without it, the core of a shower that is tilted by a few degrees is too wide.
  std::array<G4ThreeVector, 3> randomFrame(const G4ThreeVector& direction, const Node& node, bool anyDirection) {
    const G4ThreeVector z = anyDirection ? direction : G4ThreeVector(0, 0, 1);
    G4ThreeVector x(direction.x(), direction.y(), 0);
    if (anyDirection || x.mag2() == 0) {
      const double azimuth = CLHEP::twopi * G4UniformRand();
      x = G4ThreeVector(std::cos(azimuth), std::sin(azimuth), 0).rotateUz(z);
    }
    x = x.unit();
    const G4ThreeVector y = G4UniformRand() < 0.5 ? z.cross(x) : x.cross(z);
    if (anyDirection || std::abs(direction.z()) < leastShearedCosine) {
      return {x, y, z};
    }
    const double shear = direction.perp() / direction.z() - node.slope();
    return {x, y, z + shear * x};
  }

} // namespace

void Scorer::deposit(const Deposit& deposit, int sensor, int) {
  m_cells.share(m_cells.point(deposit.from, sensor), m_cells.point(deposit.to, sensor), deposit.energy, deposit.time);
}

bool Scorer::takeOver(const Offer& offer) {
  const std::optional<Node> node = Node::choose(offer, m_slabs);
  const auto entries = node ? library->entries(node->key()) : std::span<const Library::Entry>();
  if (entries.size() < fewestEntries) {
    return false;
  }
  const auto& entry = entries[static_cast<std::size_t>(G4UniformRand() * entries.size()) % entries.size()];
  if (entry.segments > 0) {
    replay(library->read(entry), offer, *node);
  }
  return true;
}

void Scorer::replay(const SubShower& shower, const Offer& offer, const Node& node) {
  const double scale = node.scaleTo(offer.kineticEnergy);
  const bool block = m_slabs.homogeneous();
  const auto [x, y, z] = randomFrame(offer.direction, node, block);
  const auto place = [&](const float (&at)[3]) { return offer.position + at[0] * x + at[1] * y + at[2] * z; };

  m_reached.resize(std::max(m_reached.size(), shower.waypoints.size()));
  m_reached[0] = true;
  for (std::size_t i = 1; i < shower.waypoints.size(); ++i) {
    m_reached[i] = m_reached[shower.waypoints[i].previous] && m_slabs.contains(place(shower.waypoints[i].position));
  }

  const int firstSensor = m_slabs[m_slabs.firstSlab(offer.layer)].sensor;
  const double layersPerLength = m_slabs.layers() / (m_slabs.back() - m_slabs.front());
  for (const SubShower::Segment& segment : shower.segments) {
    if (m_reached[segment.waypoint]) {
      const auto point = [&](const G4ThreeVector& position) {
        return m_cells.point(position,
                             block ? (position.z() - m_slabs.front()) * layersPerLength : firstSensor + segment.sensor);
      };
      m_cells.share(point(place(segment.from)), point(place(segment.to)), scale * segment.energy,
                    offer.time + segment.time);
    }
  }
}

} // namespace calograin
