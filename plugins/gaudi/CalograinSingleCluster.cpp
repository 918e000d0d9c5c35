#include "gaudi/EstimatorAlgorithm.h"

#include <edm4hep/CalorimeterHitCollection.h>
#include <edm4hep/ClusterCollection.h>
#include <edm4hep/SimCalorimeterHitCollection.h>

/// Makes one cluster from all simulated or digitised hits of some collections, as in a test beam.
class CalograinSingleCluster final : public calograin::EstimatorAlgorithm<edm4hep::ClusterCollection(
                                         const std::vector<const podio::CollectionBase*>&)> {
public:
  CalograinSingleCluster(const std::string& name, ISvcLocator* locator)
      : EstimatorAlgorithm(name, locator, {KeyValues("Hits", {})}, {KeyValues("Output", {"CalograinClusters"})}) {}

  edm4hep::ClusterCollection operator()(const std::vector<const podio::CollectionBase*>& collections) const override {
    edm4hep::ClusterCollection clusters;
    auto cluster = clusters.create();
    std::vector<std::vector<calograin::Hit>> hits;
    for (const podio::CollectionBase* collection : collections) {
      auto& list = hits.emplace_back();
      if (const auto* digitised = dynamic_cast<const edm4hep::CalorimeterHitCollection*>(collection)) {
        for (const auto& hit : *digitised) {
          list.push_back(calograin::toHit(hit));
          cluster.addToHits(hit);
        }
      } else if (const auto* simulated = dynamic_cast<const edm4hep::SimCalorimeterHitCollection*>(collection)) {
        for (const auto& hit : *simulated) {
          list.push_back(calograin::toHit(hit));
        }
      } else {
        throw std::runtime_error("Hits names a " + std::string(collection->getTypeName()) + ", not calorimeter hits.");
      }
    }

    const calograin::Estimate result = estimate(hits);
    cluster.setEnergy(result.energy);
    cluster.setEnergyError(result.uncertainty);
    cluster.setType(result.outOfRange ? calograin::outOfRangeBit : 0);
    cluster.setPosition(centre(hits));
    return clusters;
  }

private:
  static edm4hep::Vector3f centre(const std::vector<std::vector<calograin::Hit>>& collections) {
    double energy = 0, x = 0, y = 0, z = 0;
    for (const auto& hits : collections) {
      for (const calograin::Hit& hit : hits) {
        energy += hit.energy;
        x += hit.energy * hit.x;
        y += hit.energy * hit.y;
        z += hit.energy * hit.z;
      }
    }
    return energy > 0 ? edm4hep::Vector3f(x / energy, y / energy, z / energy) : edm4hep::Vector3f();
  }
};

DECLARE_COMPONENT(CalograinSingleCluster)
