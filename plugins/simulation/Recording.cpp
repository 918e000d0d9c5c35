#include "simulation/Recording.h"

#include "simulation/Gun.h"
#include "simulation/Library.h"
#include "simulation/Node.h"
#include "simulation/RandomStream.h"

namespace calograin {
namespace {

  constexpr double lowestPilot = 1 * CLHEP::GeV;
  constexpr double highestPilot = 100 * CLHEP::GeV;
  /// These bound the time where sub-showers are small, or where the beam makes few.
  constexpr double mostEnergy = 20 * CLHEP::TeV;
  constexpr int mostPilots = 2000;
  constexpr double usualBytes = 400e6;
  /// A block keeps every deposit, and a neutron makes hundreds. At the usual size, a library for hadrons there holds so
  /// few showers that a classifier sees its statistical error. With this one, a job still fits in 2 GB.
  constexpr double bytesForHadronsInBlock = 1000e6;

  G4Track* makeTrack(const G4ParticleDefinition* particle, double kineticEnergy, const G4ThreeVector& position,
                     const G4ThreeVector& direction) {
    auto* track = new G4Track(new G4DynamicParticle(particle, direction, kineticEnergy), 0, position);
    track->SetTrackID(1);
    return track;
  }

  /// Collects the nodes that a shower would use.
  struct Pilot : Sink {
    explicit Pilot(const Slabs& stack) : slabs(stack) {}

    void deposit(const Deposit&, int, int) override {}

    bool takeOver(const Offer& offer) override {
      const std::optional<Node> node = Node::choose(offer, slabs);
      if (node) {
        nodes.push_back(*node);
      }
      return node.has_value();
    }

    const Slabs& slabs;
    std::vector<Node> nodes;
  };

  class Recorder : public Sink {
  public:
    explicit Recorder(const Slabs& stack) : m_slabs(stack.extended()) {}

    SubShower record(Stepper& stepper, const Node& node) {
      const int behind = m_slabs.firstSlab(m_slabs.periodic() ? m_slabs.layers() / 2 : static_cast<int>(node.layer));
      m_origin = {0, 0, m_slabs[behind].zLow};
      if (m_slabs.homogeneous()) {
        m_origin.setZ(m_origin.z() + G4UniformRand() * (m_slabs[behind].zHigh - m_origin.z()));
      }
      m_firstSensor = m_slabs[behind].sensor;
      m_candidates.assign(1, {{}, 0});
      m_labels.assign(1, 0);
      m_waypoints.assign(1, {{}, 0});
      m_segments.clear();
      stepper.shower(makeTrack(node.particle(), node.kineticEnergy(), m_origin, node.direction()), m_slabs,
                     behind - node.backward, *this);
      return {m_waypoints, m_segments};
    }

  private:
    int addWaypoint(int previous, const G4ThreeVector& position) override {
      const G4ThreeVector at = position - m_origin;
      m_candidates.push_back({{float(at.x()), float(at.y()), float(at.z())}, static_cast<std::uint32_t>(previous)});
      m_labels.push_back(-1);
      return static_cast<int>(m_candidates.size()) - 1;
    }

    /// Stores a waypoint and those before it. Most lead to no deposit, and are never stored.
    std::uint32_t keep(std::uint32_t candidate) {
      if (m_labels[candidate] < 0) {
        SubShower::Waypoint waypoint = m_candidates[candidate];
        waypoint.previous = keep(waypoint.previous);
        m_labels[candidate] = static_cast<int>(m_waypoints.size());
        m_waypoints.push_back(waypoint);
      }
      return m_labels[candidate];
    }

    void deposit(const Deposit& deposit, int sensor, int waypoint) override {
      const G4ThreeVector from = deposit.from - m_origin;
      const G4ThreeVector to = deposit.to - m_origin;
      m_segments.push_back({{float(from.x()), float(from.y()), float(from.z())},
                            {float(to.x()), float(to.y()), float(to.z())},
                            float(deposit.energy),
                            float(deposit.time),
                            keep(waypoint),
                            sensor - m_firstSensor});
    }

    Slabs m_slabs;
    G4ThreeVector m_origin;
    int m_firstSensor = 0;
    std::vector<SubShower::Waypoint> m_candidates;
    /// Each candidate's place in m_waypoints, or -1.
    std::vector<int> m_labels;
    std::vector<SubShower::Waypoint> m_waypoints;
    std::vector<SubShower::Segment> m_segments;
  };

} // namespace

void recordLibrary(const std::filesystem::path& path, Stepper& stepper, const Slabs& slabs, const Gun& gun,
                   double bytes) {
  const bool hadronsInBlock =
      slabs.homogeneous() && gun.particle().GetLeptonNumber() == 0 && gun.particle().GetPDGMass() > 0;
  if (bytes < 0) {
    bytes = hadronsInBlock ? bytesForHadronsInBlock : usualBytes;
  }
  Library::Builder library(path);
  Recorder recorder(slabs);
  double recorded = 0;
  for (int index = 0; index < mostPilots && recorded < mostEnergy && library.bytes() < bytes; ++index) {
    selectRandomStream(Purpose::library, 0, index);
    const double energy = lowestPilot * std::pow(highestPilot / lowestPilot, G4UniformRand());
    const G4ThreeVector direction = gun.sampleDirection();
    const G4ThreeVector face(0, 0, direction.z() >= 0 ? slabs.front() : slabs.back());
    Pilot pilot(slabs);
    pilot.offerBelow = replayBelow(energy);
    stepper.shower(makeTrack(&gun.particle(), energy, face, direction), slabs, Slabs::outside, pilot);

    for (const Node& node : pilot.nodes) {
      library.add(node.key(), recorder.record(stepper, node));
      recorded += node.kineticEnergy();
    }
  }
  library.finish();
}

} // namespace calograin
