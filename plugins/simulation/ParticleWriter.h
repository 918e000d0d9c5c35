#pragma once

#include "edm/Writer.h"

#include <DDG4/Geant4Particle.h>

#include <unordered_map>

namespace calograin {

/// Writes DD4hep's particles as the collection "MCParticles", and gives references to them.
class ParticleWriter {
public:
  explicit ParticleWriter(Writer& writer);

  /// `fates` adds where and how each particle ended, which only Geant4's own tracking records.
  void save(const dd4hep::sim::Geant4ParticleMap::ParticleMap& particles, bool fates);

  /// For a particle of the last event saved, by DD4hep's ID.
  podio::ObjectID reference(int id) const;

private:
  /// Appends those of `ids` that are written to a relation's branch, and returns their range there.
  std::pair<unsigned, unsigned> relate(const std::string& branch, const std::set<int>& ids);

  Writer& m_writer;
  std::uint32_t m_collectionID;
  std::unordered_map<int, int> m_indices;
};

} // namespace calograin
