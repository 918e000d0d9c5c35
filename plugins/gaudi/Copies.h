#pragma once

#include <edm4hep/ClusterCollection.h>
#include <edm4hep/ReconstructedParticleCollection.h>

#include <unordered_map>
#include <unordered_set>

namespace calograin {

/// The copy of each object. Objects are told apart by their identity, since those that were made in the same job have
/// no collection ID until they are written.
template <class Object>
class Copies {
public:
  void add(const Object& original, const Object& copy) { m_copies.emplace(original, copy); }
  bool has(const Object& original) const { return m_copies.contains(original); }

  /// The object itself, if it has no copy.
  Object operator()(const Object& original) const { return has(original) ? m_copies.at(original) : original; }

private:
  std::unordered_map<Object, Object> m_copies;
};

struct NewClusters {
  Copies<edm4hep::Cluster> copies;
  /// The originals that an energy model has covered.
  std::unordered_set<edm4hep::Cluster> covered;
};

/// Copies that point at the new clusters and at each other. A particle that only the calorimeter has measured gets its
/// clusters' energy, and its direction and mass stay.
edm4hep::ReconstructedParticleCollection copyParticles(const edm4hep::ReconstructedParticleCollection& originals,
                                                       const NewClusters& clusters,
                                                       Copies<edm4hep::ReconstructedParticle>& copies);

/// Links that start at the copies.
template <class Links, class Object>
std::vector<Links> copyLinks(const std::vector<const Links*>& collections, const Copies<Object>& copies) {
  std::vector<Links> result(collections.size());
  for (std::size_t i = 0; i < collections.size(); ++i) {
    for (const auto& original : *collections[i]) {
      auto link = original.clone();
      link.setFrom(copies(original.getFrom()));
      result[i].push_back(link);
    }
  }
  return result;
}

} // namespace calograin
