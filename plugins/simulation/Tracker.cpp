#include "simulation/Tracker.h"

#include <G4Navigator.hh>
#include <G4SafetyHelper.hh>
#include <G4TransportationManager.hh>

namespace calograin {

/// Answers multiple scattering's questions about the distance to boundaries, which reach it through G4SafetyHelper.
class Tracker::Navigator : public G4Navigator {
public:
  Navigator(const Stepper& stepper, G4Navigator& original) : m_stepper(stepper), m_original(original) {
    SetWorldVolume(original.GetWorldVolume());
  }

  double ComputeSafety(const G4ThreeVector& point, double limit, bool keepState) override {
    const auto [stack, slab] = m_stepper.place();
    if (stack == nullptr) {
      return m_original.ComputeSafety(point, limit, keepState);
    }
    return stack->safety(stack->toLocal().TransformPoint(point), slab);
  }

  double ComputeStep(const G4ThreeVector& point, const G4ThreeVector& direction, double proposed,
                     double& safety) override {
    const auto [stack, slab] = m_stepper.place();
    if (stack == nullptr) {
      return m_original.CheckNextStep(point, direction, proposed, safety);
    }
    const Path path(stack->toLocal().TransformPoint(point), stack->toLocal().TransformAxis(direction));
    safety = stack->safety(path.start().position, slab);
    const double distance = stack->exit(path, slab, proposed).distance;
    return distance <= proposed ? distance : kInfinity;
  }

  void LocateGlobalPointWithinVolume(const G4ThreeVector& point) override {
    if (!m_stepper.place()) {
      m_original.LocateGlobalPointWithinVolume(point);
    }
  }

private:
  const Stepper& m_stepper;
  G4Navigator& m_original;
};

Tracker::Tracker(const Survey& survey) : m_surroundings(m_physics, m_backlog, survey) {
  G4TransportationManager& manager = *G4TransportationManager::GetTransportationManager();
  G4Navigator* original = manager.GetNavigatorForTracking();
  m_navigator = std::make_unique<Navigator>(m_stepper, *original);
  // The helper has no setter: it copies the tracking navigator when asked to initialise.
  manager.SetNavigatorForTracking(m_navigator.get());
  manager.GetSafetyHelper()->InitialiseNavigator();
  manager.SetNavigatorForTracking(original);
}

Tracker::~Tracker() { G4TransportationManager::GetTransportationManager()->GetSafetyHelper()->InitialiseNavigator(); }

void Tracker::run(Sink& sink) {
  while (!m_backlog.entries.empty()) {
    Backlog::Entry entry = m_backlog.entries.back();
    m_backlog.entries.pop_back();
    const std::unique_ptr<G4Track> track(entry.track);
    if (!entry.place) {
      entry.place = m_surroundings.track(*track, sink.makesHits);
    }
    while (entry.place && m_stepper.track(entry, sink) && !sink.followsWays) {
      entry.place = m_surroundings.track(*track, sink.makesHits);
    }
  }
}

} // namespace calograin
