#include "gaudi/EstimatorAlgorithm.h"

#include <edm4hep/CalorimeterHitCollection.h>
#include <edm4hep/ClusterCollection.h>

#include <algorithm>

/// Copies clusters, with the model's energy and uncertainty. The energy they had becomes the shape parameter "rawE".
///
/// The model sees each cluster's hits from the collections in "Hits". A cluster with none of them keeps its energy,
/// and is flagged as out of range.
class CalograinRecalibrate final
    : public calograin::EstimatorAlgorithm<edm4hep::ClusterCollection(
          const edm4hep::ClusterCollection&, const std::vector<const edm4hep::CalorimeterHitCollection*>&)> {
public:
  CalograinRecalibrate(const std::string& name, ISvcLocator* locator)
      : EstimatorAlgorithm(name, locator, {KeyValues("Clusters", {"PandoraClusters"}), KeyValues("Hits", {})},
                           {KeyValues("Output", {"CalograinClusters"})}) {}

  StatusCode initialize() override {
    return EstimatorAlgorithm::initialize().andThen([this] {
      const auto key = [](const std::string& collection) {
        return podio::collMetadataParamName(collection, edm4hep::labels::ShapeParameterNames);
      };
      using Names = std::vector<std::string>;
      auto names = k4FWCore::getParameter<Names>(key(inputLocations("Clusters")[0]), this).value_or(Names());
      names.emplace_back("rawE");
      k4FWCore::putParameter(key(outputLocations("Output")[0]), names, this);
    });
  }

  edm4hep::ClusterCollection
  operator()(const edm4hep::ClusterCollection& clusters,
             const std::vector<const edm4hep::CalorimeterHitCollection*>& collections) const override {
    edm4hep::ClusterCollection calibrated;
    for (const auto& original : clusters) {
      std::vector<std::vector<calograin::Hit>> hits(collections.size());
      for (const auto& hit : original.getHits()) {
        if (!hit.isAvailable()) {
          throw std::runtime_error("A cluster's hits are not in the event. Keep their collections in the input.");
        }
        const auto found = std::ranges::find(collections, hit.id().collectionID, &podio::CollectionBase::getID);
        if (found != collections.end()) {
          hits[found - collections.begin()].push_back(calograin::toHit(hit));
        }
      }

      auto cluster = original.clone();
      cluster.addToShapeParameters(original.getEnergy());
      bool flagged = true;
      if (!std::ranges::all_of(hits, &std::vector<calograin::Hit>::empty)) {
        const calograin::Estimate result = estimate(hits);
        cluster.setEnergy(result.energy);
        cluster.setEnergyError(result.uncertainty);
        flagged = result.outOfRange;
      }
      cluster.setType(original.getType() | (flagged ? calograin::outOfRangeBit : 0));
      calibrated.push_back(cluster);
    }
    return calibrated;
  }
};

DECLARE_COMPONENT(CalograinRecalibrate)
