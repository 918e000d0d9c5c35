#include "gaudi/HitsAlgorithm.h"

#include <calograin/Estimator.h>

#include <edm4hep/ClusterCollection.h>

#include <optional>

using calograin::Several;

/// Makes one cluster from all simulated or digitised hits of some collections, as in a test beam.
class CalograinSingleCluster final
    : public calograin::EstimatorAlgorithm<k4FWCore::Transformer<edm4hep::ClusterCollection(
          const Several<podio::CollectionBase>&, const Several<edm4hep::MCParticleCollection>&)>> {
public:
  CalograinSingleCluster(const std::string& name, ISvcLocator* locator)
      : EstimatorAlgorithm(name, locator, {KeyValues("Hits", {}), KeyValues("Primaries", {})},
                           {KeyValues("Output", {"CalograinClusters"})}) {}

  edm4hep::ClusterCollection operator()(const Several<podio::CollectionBase>& collections,
                                        const Several<edm4hep::MCParticleCollection>& truth) const override {
    m_estimator->check(calograin::toPrimaries(truth));
    const auto [estimate, centre] = m_estimator->measure(calograin::toHits(collections));

    edm4hep::ClusterCollection clusters;
    auto cluster = clusters.create();
    cluster.setEnergy(estimate.energy);
    cluster.setEnergyError(estimate.uncertainty);
    cluster.setType(estimate.outOfRange ? calograin::outOfRangeBit : 0);
    cluster.setPosition({centre[0], centre[1], centre[2]});
    for (const podio::CollectionBase* collection : collections) {
      if (const auto* digitised = dynamic_cast<const edm4hep::CalorimeterHitCollection*>(collection)) {
        for (const auto& hit : *digitised) {
          cluster.addToHits(hit);
        }
      }
    }
    return clusters;
  }

private:
  void prepare(std::vector<calograin::Source> sources, const calograin::Allowed& allowed) override {
    m_estimator.emplace(m_model.value(), declared(std::move(sources)), 1, allowed);
  }

  std::optional<calograin::Estimator> m_estimator;
};

DECLARE_COMPONENT(CalograinSingleCluster)
