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
  /// Neutrons that are resumed may be slower, and would be costly to track. Below this, resonances are too narrow.
  constexpr double slowestNeutron = 1 * CLHEP::keV;
  /// A replayed sub-shower is scaled to its particle's energy, by less than this factor.
  constexpr double energyRatio = 1.04;
  /// Angles from the z axis grow with the square of their index: fine steps keep the shower's core narrow.
  constexpr int angleSteps = 24;
  constexpr double largestAngle = 85 * CLHEP::degree;
  /// The field's azimuth is a further axis of the grid. Only every second energy and angle then has nodes, which keeps
  /// them filled.
  constexpr int fieldSteps = 8;
  constexpr int strideInField = 2;
  constexpr double fastestNeutron = 200 * CLHEP::MeV;
  /// Geant4 ends neutrons 10 us after the event's start, and sub-showers are recorded from time zero. That of a
  /// late neutron must be cut in time, which needs the particles at its waypoints.
  constexpr double endOfNeutrons = 10 * CLHEP::microsecond;
  constexpr double lateNeutron = 100 * CLHEP::ns;
  /// Beyond 60 degrees, a shear would distort a sub-shower by more than it gains.
  constexpr double leastShearedCosine = 0.5;

  const std::array<const G4ParticleDefinition*, 4>& replayedParticles() {
    static const std::array<const G4ParticleDefinition*, 4> all = {G4Gamma::Definition(), G4Electron::Definition(),
                                                                   G4Positron::Definition(), G4Neutron::Definition()};
    return all;
  }

  bool isNeutron(const Offer& offer) { return offer.particle == replayedParticles().back(); }

  bool isInRange(const Offer& offer, bool resumes) {
    if (!isNeutron(offer)) {
      return offer.kineticEnergy > lowestEnergy;
    }
    return offer.kineticEnergy > (resumes ? slowestNeutron : lowestEnergy) && offer.kineticEnergy < fastestNeutron &&
           offer.time < (resumes ? endOfNeutrons : lateNeutron);
  }

  double energyAt(int index) {
    static const auto energies = [] {
      std::array<double, 1 << 10> table{};
      for (std::size_t i = 0; i < table.size(); ++i) {
        table[i] = slowestNeutron * std::pow(energyRatio, i);
      }
      return table;
    }();
    return energies[index];
  }

  double angleAt(int index) { return largestAngle * index * index / (angleSteps * angleSteps); }

  int interpolate(double value, int below, int above, double (*valueAt)(int)) {
    return G4UniformRand() * (valueAt(above) - valueAt(below)) < value - valueAt(below) ? above : below;
  }

  int chooseEnergy(double energy, int stride) {
    const int below = stride * static_cast<int>(G4Log(energy / slowestNeutron) / (stride * std::log(energyRatio)));
    return interpolate(energy, below, below + stride, energyAt);
  }

  int chooseAngle(double angle, int stride) {
    const int below = stride * static_cast<int>(angleSteps * std::sqrt(angle / largestAngle) / stride);
    return interpolate(angle, below, below + stride, angleAt);
  }

  G4ThreeVector randomAcross(const G4ThreeVector& axis) {
    const double azimuth = CLHEP::twopi * G4UniformRand();
    return G4ThreeVector(std::cos(azimuth), std::sin(azimuth), 0).rotateUz(axis);
  }

  double randomSign() { return G4UniformRand() < 0.5 ? 1 : -1; }

  /// Turns the sub-shower about the normal, so that its particle flies toward x, and mirrors it or not.
  ///
  /// A field is an axial vector, so a mirror image has the opposite field along the normal. That decides where there is
  /// one. A field across the normal is its own image in one plane, so that half of its azimuths need no nodes.
  void turnAboutNormal(Match& match, const Offer& offer, const Pattern& pattern) {
    const G4ThreeVector normal(0, 0, 1);
    const G4ThreeVector& field = offer.place.stack->fieldAxis();
    const G4ThreeVector across(offer.direction.x(), offer.direction.y(), 0);
    match.x = across.mag2() > 0 ? across.unit() : randomAcross(normal);
    match.z = normal;
    const G4ThreeVector left = normal.cross(match.x);
    const double handedness = pattern.fieldAlong > 0    ? std::copysign(1.0, field.z())
                              : pattern.fieldAcross > 0 ? std::copysign(1.0, field.dot(match.x))
                                                        : randomSign();
    match.y = handedness * left;
    // A neutron soon forgets its direction, so no node could keep the field's azimuth for its secondaries.
    if (pattern.fieldAcross > 0 && !isNeutron(offer)) {
      const double turns = std::atan2(field.dot(left), handedness * field.dot(match.x)) / CLHEP::twopi;
      match.node.fieldIndex = static_cast<int>((1 + turns) * fieldSteps + G4UniformRand()) % fieldSteps;
    }
  }

} // namespace

std::optional<Match> Match::choose(const Offer& offer, const Patterns& patterns) {
  const auto* species = std::ranges::find(replayedParticles(), offer.particle);
  if (species == replayedParticles().end() || !isInRange(offer, patterns.resumes())) {
    return {};
  }
  const Site* site = patterns.siteOf(offer);
  const Section& section = offer.section();
  if (site == nullptr || !(section.homogeneous ? site->region : site->sides).contains(offer.position)) {
    return {};
  }
  const Pattern& pattern = patterns.all()[site->pattern];
  Match match{{}, site, offer.position, {}, {}, {}, 1, DBL_MAX};
  if (isNeutron(offer) && offer.time > lateNeutron) {
    match.timeLeft = endOfNeutrons - offer.time;
  }
  Node& node = match.node;
  node.species = species - replayedParticles().begin();
  node.pattern = site->pattern;
  const int stride = pattern.fieldAcross > 0 ? strideInField : 1;
  node.energyIndex = chooseEnergy(offer.kineticEnergy, stride);
  // A neutron's deposits are mostly nuclear lines, which scaling would blur. The interpolation alone gets their mean.
  match.scale = isNeutron(offer) ? 1 : offer.kineticEnergy / node.kineticEnergy();

  if (pattern.isotropic()) {
    match.z = offer.direction;
    match.x = randomAcross(match.z);
    match.y = randomSign() * match.z.cross(match.x);
    return match;
  }
  const double cosine = std::abs(offer.direction.z());
  const double angle = std::acos(std::min(1.0, cosine));
  if (angle >= largestAngle) {
    return {};
  }
  const int angleIndex = chooseAngle(angle, stride);
  node.angleIndex = offer.direction.z() < 0 ? -1 - angleIndex : angleIndex;
  if (!section.homogeneous) {
    node.layer = section.periodic ? 0 : offer.layerBehind() - section.firstLayer;
    match.origin.setZ(offer.place.stack->frontOf(offer.layerBehind()));
  }
  turnAboutNormal(match, offer, pattern);
  // The sub-shower keeps the polar angle of its node. A shear, which leaves every deposit in its layer, makes up the
  // difference. Without it, the core of a shower that is tilted by a few degrees is too wide.
  if (cosine >= leastShearedCosine) {
    match.z += (offer.direction.perp() / offer.direction.z() - node.slope()) * match.x;
  }
  return match;
}

const G4ParticleDefinition* Node::particle() const { return replayedParticles()[species]; }

double Node::kineticEnergy() const { return energyAt(energyIndex); }

G4ThreeVector Node::direction() const {
  const double angle = angleAt(backward() ? -1 - angleIndex : angleIndex);
  return {std::sin(angle), 0, backward() ? -std::cos(angle) : std::cos(angle)};
}

double Node::slope() const {
  static const auto tangents = [] {
    std::array<double, angleSteps + 1> table{};
    for (int i = 0; i <= angleSteps; ++i) {
      table[i] = std::tan(angleAt(i));
    }
    return table;
  }();
  return backward() ? -tangents[-1 - angleIndex] : tangents[angleIndex];
}

G4ThreeVector Node::field(const Pattern& of) const {
  const double azimuth = CLHEP::twopi * fieldIndex / fieldSteps;
  return {of.fieldAcross * std::cos(azimuth), of.fieldAcross * std::sin(azimuth), of.fieldAlong};
}

} // namespace calograin
