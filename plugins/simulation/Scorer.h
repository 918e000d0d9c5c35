#pragma once

#include "simulation/CellGrid.h"
#include "simulation/Library.h"
#include "simulation/Node.h"
#include "simulation/Stepper.h"

namespace calograin {

/// Turns a shower into hits. Given a library, it replays the particles that are offered.
///
/// In a stack a sub-shower is shifted across it or by whole layers, turned about z and mirrored. In a homogeneous
/// block it takes any place and direction. Its deposits count only while the way to them stays inside the stack, so
/// nothing returns from beyond an edge or a face.
class Scorer : public Sink {
public:
  Scorer(const Slabs& slabs, CellGrid cells) : m_slabs(slabs), m_cells(std::move(cells)) {}

  void deposit(const Deposit& deposit, int sensor, int) override;
  bool takeOver(const Offer& offer) override;

  std::unique_ptr<Library> library;

private:
  void replay(const SubShower& shower, const Offer& offer, const Node& node);

  const Slabs& m_slabs;
  CellGrid m_cells;
  std::vector<char> m_reached;
};

} // namespace calograin
