#include "gaudi/HitsAlgorithm.h"
#include "gaudi/Recording.h"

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
    const calograin::Findings findings = m_estimator->find(calograin::toHits(collections));

    edm4hep::ClusterCollection clusters;
    auto cluster = clusters.create();
    calograin::recordEnergy(cluster, findings.energy);
    cluster.setPosition(findings.position->data());
    if (findings.axis) {
      calograin::recordAxis(cluster, findings.axis);
    }
    if (findings.identity) {
      calograin::recordIdentity(cluster, findings.identity, m_estimator->classes().size());
    }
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
    m_estimator = calograin::Estimator::together(models(), declared(std::move(sources)), 1, allowed);
    if (const std::vector<std::string> names = m_estimator->shapeNames(); !names.empty()) {
      k4FWCore::putParameter(calograin::shapeNamesKey(outputLocations("Output").at(0)), names, this);
    }
  }

  std::optional<calograin::Estimator> m_estimator;
};

DECLARE_COMPONENT(CalograinSingleCluster)
