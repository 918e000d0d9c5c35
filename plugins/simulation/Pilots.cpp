#include "simulation/Pilots.h"

#include "simulation/Cut.h"
#include "simulation/Gun.h"
#include "simulation/RandomStream.h"
#include "simulation/Recorder.h"

#include <G4Gamma.hh>
#include <G4PionPlus.hh>
#include <G4RandomDirection.hh>

#include <array>
#include <utility>

namespace calograin {
namespace {

  constexpr double lowestPilot = 1 * CLHEP::GeV;
  constexpr double highestPilot = 100 * CLHEP::GeV;
  /// These bound the time where sub-showers are small, or where the beam makes few.
  constexpr double mostEnergy = 20 * CLHEP::TeV;
  constexpr int mostPilots = 2000;
  constexpr double usualBytes = 400e6;
  /// A sub-shower that can be resumed also has the ways that lead to no deposit, and a particle at each waypoint.
  constexpr double bytesWithParticles = 800e6;
  /// A block keeps every deposit, and a neutron makes hundreds. At the usual size, a library for hadrons there holds so
  /// few showers that a classifier sees its statistical error. With this one, a job still fits in 2 GB.
  constexpr double bytesForHadronsInBlock = 1000e6;

  /// Collects the particles that a shower would hand over.
  struct Pilot : Sink {
    explicit Pilot(const Patterns& all) : patterns(all) {}

    void deposit(const Deposit&, Place, int) override {}

    bool takeOver(const Offer& offer) override {
      const std::optional<Match> match = Match::choose(offer, patterns);
      if (match) {
        taken.emplace_back(offer, *match);
      }
      return match.has_value();
    }

    const Patterns& patterns;
    std::vector<std::pair<Offer, Match>> taken;
  };

  /// The largest cosine of incidence with which a line from the origin meets the middle of a stack, or zero.
  double incidence(const G4ThreeVector& direction, const Survey& survey) {
    double largest = 0;
    for (const Stack& stack : survey.stacks()) {
      const G4ThreeVector origin = stack.toLocal().TransformPoint({});
      const G4ThreeVector along = stack.toLocal().TransformAxis(direction);
      const double distance = (stack.slabs().back().zHigh / 2 + stack[0].zLow / 2 - origin.z()) / along.z();
      if (distance > 0 && stack.locate(origin + distance * along) != Stack::outside) {
        largest = std::max(largest, std::abs(along.z()));
      }
    }
    return largest;
  }

  /// Toward a calorimeter, and more often head-on than at a slant.
  G4ThreeVector anyDirection(const Survey& survey) {
    constexpr int mostTries = 100'000;
    G4ThreeVector direction;
    for (int tries = 0; tries < mostTries; ++tries) {
      direction = G4RandomDirection();
      if (G4UniformRand() < std::pow(incidence(direction, survey), 4)) {
        break;
      }
    }
    return direction;
  }

  G4Track* makePilot(int index, const Survey& survey, const Gun* gun) {
    const double energy = lowestPilot * std::pow(highestPilot / lowestPilot, G4UniformRand());
    if (gun == nullptr) {
      const std::array<const G4ParticleDefinition*, 2> particles{G4Gamma::Definition(), G4PionPlus::Definition()};
      return new G4Track(new G4DynamicParticle(particles[index % 2], anyDirection(survey), energy), 0, {});
    }
    const G4ThreeVector direction = gun->sampleDirection();
    G4ThreeVector position = gun->position();
    if (survey.lone()) {
      // The middle of a face, so that one library serves a beam at any place.
      const Stack& stack = survey.stacks().front();
      const bool forward = stack.toLocal().TransformAxis(direction).z() >= 0;
      position = stack.toLocal().InverseTransformPoint({0, 0, forward ? stack[0].zLow : stack.slabs().back().zHigh});
    }
    return new G4Track(new G4DynamicParticle(&gun->particle(), direction, energy), 0, position);
  }

  double suitableBytes(const Patterns& patterns, const Gun* gun) {
    if (patterns.resumes()) {
      return bytesWithParticles;
    }
    const bool hadrons = gun == nullptr || (gun->particle().GetLeptonNumber() == 0 && gun->particle().GetPDGMass() > 0);
    return hadrons && patterns.all().front().section->homogeneous ? bytesForHadronsInBlock : usualBytes;
  }

} // namespace

void buildLibrary(const std::filesystem::path& path, Tracker& tracker, const Survey& survey, const Patterns& patterns,
                  const Gun* gun, double bytes) {
  bytes = bytes < 0 ? suitableBytes(patterns, gun) : bytes;
  Library::Builder library(path);
  Recorder recorder(tracker, patterns);
  Pilot pilot(patterns);
  Backlog next;
  Cut cut(next, survey.lone());
  double recorded = 0;
  for (int index = 0; index < mostPilots && recorded < mostEnergy && library.bytes() < bytes; ++index) {
    selectRandomStream(Purpose::library, 0, index);
    next.add(makePilot(index, survey, gun), {});
    pilot.offerBelow = replayBelow(next.entries.front().track->GetKineticEnergy(), patterns);
    // What a sub-shower resumes is part of the pilot, and may be handed over in turn.
    while (!next.entries.empty()) {
      std::swap(next.entries, tracker.backlog().entries);
      tracker.run(pilot);
      for (const auto& [offer, match] : std::exchange(pilot.taken, {})) {
        const SubShower shower = recorder.record(match.node);
        library.add(match.node.key(), shower);
        recorded += match.node.kineticEnergy();
        cut.apply(shower, offer, match);
      }
    }
    tracker.backlog().lastTrackID = next.lastTrackID = 0;
  }
  library.finish();
}

} // namespace calograin
