#pragma once

#include "simulation/Stack.h"

#include <G4LogicalVolume.hh>

#include <unordered_map>

namespace calograin {

/// The stacks in a detector's calorimeters, found from Geant4's geometry alone. They may overlap.
class Survey {
public:
  /// The geometry must be closed. A lone stack is all that its world has, so that nothing that leaves it returns.
  explicit Survey(bool lone);

  const std::vector<Stack>& stacks() const { return m_stacks; }
  std::size_t indexOf(const Stack& stack) const { return &stack - m_stacks.data(); }
  bool lone() const { return m_lone; }

  /// The stack that has most room about a particle in a volume, if any has the particle.
  Place locate(const G4VPhysicalVolume* volume, const G4ThreeVector& position, const G4ThreeVector& direction) const;

private:
  void visit(const G4VPhysicalVolume& placed, const G4AffineTransform& toWorld);
  void seed(const G4VPhysicalVolume& sensor, const G4AffineTransform& toWorld);
  std::size_t countSensors(const G4LogicalVolume& volume);
  bool isWellInside(const G4VPhysicalVolume& sensor, const G4ThreeVector& position, double room) const;

  bool m_lone;
  std::vector<Stack> m_stacks;
  /// A volume that lies in a placed stave belongs to as many stacks as the stave has placements.
  std::unordered_map<const G4VPhysicalVolume*, std::vector<std::size_t>> m_stacksByVolume;
  std::unordered_map<const G4LogicalVolume*, std::size_t> m_sensorCounts;
};

} // namespace calograin
