#include "simulation/Node.h"

#include <G4Electron.hh>
#include <G4Gamma.hh>
#include <G4Log.hh>
#include <G4Neutron.hh>
#include <G4Positron.hh>
#include <Randomize.hh>

namespace calograin {
namespace {

  constexpr double lowestEnergy = 0.1 * CLHEP::MeV;
  /// A replayed sub-shower is scaled to its particle's energy, by less than this factor.
  constexpr double energyRatio = 1.04;
  /// Angles from the z axis grow with the square of their index: fine steps keep the shower's core narrow.
  constexpr int angleSteps = 24;
  constexpr double largestAngle = 85 * CLHEP::degree;
  /// Geant4 ends neutrons 10 us after the event's start, and sub-showers are recorded from time zero.
  constexpr double latestNeutron = 100 * CLHEP::ns;

  const std::array<const G4ParticleDefinition*, 4>& replayedParticles() {
    static const std::array<const G4ParticleDefinition*, 4> all = {G4Gamma::Definition(), G4Electron::Definition(),
                                                                   G4Positron::Definition(), G4Neutron::Definition()};
    return all;
  }

  double energyAt(int index) {
    static const auto energies = [] {
      std::array<double, 256> table{};
      for (std::size_t i = 0; i < table.size(); ++i) {
        table[i] = lowestEnergy * std::pow(energyRatio, i);
      }
      return table;
    }();
    return energies[index];
  }

  double angleAt(int index) { return largestAngle * index * index / (angleSteps * angleSteps); }

  std::uint8_t interpolate(double value, int below, double (*valueAt)(int)) {
    return below + (G4UniformRand() * (valueAt(below + 1) - valueAt(below)) < value - valueAt(below));
  }

} // namespace

std::optional<Node> Node::choose(const Offer& offer, const Slabs& slabs) {
  const auto* found = std::ranges::find(replayedParticles(), offer.particle);
  if (found == replayedParticles().end() || offer.kineticEnergy <= lowestEnergy ||
      (offer.particle == replayedParticles().back() && offer.time > latestNeutron)) {
    return {};
  }
  Node node{};
  node.species = found - replayedParticles().begin();
  const auto below = static_cast<int>(G4Log(offer.kineticEnergy / lowestEnergy) / std::log(energyRatio));
  node.energyIndex = interpolate(offer.kineticEnergy, below, energyAt);
  if (!slabs.homogeneous()) {
    const double angle = std::acos(std::min(1.0, std::abs(offer.direction.z())));
    if (angle >= largestAngle) {
      return {};
    }
    node.angleIndex = interpolate(angle, static_cast<int>(angleSteps * std::sqrt(angle / largestAngle)), angleAt);
    node.backward = offer.direction.z() < 0;
    node.layer = slabs.periodic() ? 0 : offer.layer;
  }
  return node;
}

const G4ParticleDefinition* Node::particle() const { return replayedParticles()[species]; }

double Node::kineticEnergy() const { return energyAt(energyIndex); }

// A neutron's deposits are mostly nuclear lines, which scaling would blur. The interpolation alone gets their mean.
double Node::scaleTo(double energy) const {
  return particle() == replayedParticles().back() ? 1 : energy / kineticEnergy();
}

G4ThreeVector Node::direction() const {
  const double angle = angleAt(angleIndex);
  return {std::sin(angle), 0, backward ? -std::cos(angle) : std::cos(angle)};
}

double Node::slope() const {
  static const auto tangents = [] {
    std::array<double, angleSteps + 1> table{};
    for (int i = 0; i <= angleSteps; ++i) {
      table[i] = std::tan(angleAt(i));
    }
    return table;
  }();
  return backward ? -tangents[angleIndex] : tangents[angleIndex];
}

} // namespace calograin
