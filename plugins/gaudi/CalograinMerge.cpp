#include "gaudi/HitsAlgorithm.h"

#include <calograin/Design.h>

#include <edm4hep/CaloHitSimCaloHitLinkCollection.h>
#include <edm4hep/ClusterCollection.h>

#include <algorithm>
#include <optional>
#include <unordered_map>

namespace {

using calograin::Several;
using Hits = edm4hep::CalorimeterHitCollection;
using Links = edm4hep::CaloHitSimCaloHitLinkCollection;
using Clusters = edm4hep::ClusterCollection;
using Outputs = std::tuple<std::vector<Hits>, std::vector<Links>, std::vector<Clusters>>;
using Signature = Outputs(const Several<podio::CollectionBase>&, const Several<Links>&);

/// A fine hit's place in its collection, and its share of the energy of its merged hit.
struct Part {
  std::size_t index;
  double share;
};

/// For each merged hit. Its parts have equal shares if they have no energy.
std::vector<std::vector<Part>> partsOf(const calograin::MergedHits& merged, std::span<const calograin::Hit> fine) {
  std::vector<std::vector<Part>> parts(merged.hits.size());
  std::vector<double> totals(merged.hits.size());
  for (std::size_t index = 0; index < fine.size(); ++index) {
    if (const std::int64_t target = merged.targets[index]; target >= 0) {
      parts[target].push_back({index, 0});
      totals[target] += fine[index].energy;
    }
  }
  for (std::size_t k = 0; k < parts.size(); ++k) {
    for (Part& part : parts[k]) {
      part.share = totals[k] != 0 ? fine[part.index].energy / totals[k] : 1.0 / static_cast<double>(parts[k].size());
    }
  }
  return parts;
}

struct Origin {
  edm4hep::SimCalorimeterHit hit;
  float weight;
};

/// The simulated hits of each digitised one. A link may be both in its detector's collection and in a common one.
std::unordered_map<edm4hep::CalorimeterHit, std::vector<Origin>> originsOf(const Several<Links>& collections) {
  std::unordered_map<edm4hep::CalorimeterHit, std::vector<Origin>> origins;
  for (const Links* links : collections) {
    for (const auto& link : *links) {
      std::vector<Origin>& known = origins[link.getFrom()];
      if (std::ranges::none_of(known, [&](const Origin& origin) { return origin.hit == link.getTo(); })) {
        known.push_back({link.getTo(), link.getWeight()});
      }
    }
  }
  return origins;
}

void addLink(Links& links, const edm4hep::CalorimeterHit& from, const edm4hep::SimCalorimeterHit& to, double weight) {
  auto link = links.create();
  link.setFrom(from);
  link.setTo(to);
  link.setWeight(static_cast<float>(weight));
}

} // namespace

/// Applies a design's merging and threshold to simulated or digitised hits, and writes what `calograin merge --keep`
/// does: the merged hits, their links to simulated hits, and for digitised ones a cluster of each merged hit's parts.
class CalograinMerge final : public calograin::HitsAlgorithm<k4FWCore::MultiTransformer<Signature>> {
public:
  CalograinMerge(const std::string& name, ISvcLocator* locator)
      : HitsAlgorithm(name, locator, {KeyValues("Hits", {}), KeyValues("Links", {})},
                      {KeyValues("Output", {}), KeyValues("OutputLinks", {}), KeyValues("OutputParts", {})}) {}

  Outputs operator()(const Several<podio::CollectionBase>& collections, const Several<Links>& given) const override {
    const auto fine = calograin::toHits(collections);
    const std::vector<calograin::MergedHits> merged = (*m_design)(fine);
    auto origins = originsOf(given);

    std::vector<Hits> hits(merged.size());
    std::vector<Links> links(merged.size());
    std::vector<Clusters> clusters(merged.size());
    for (std::size_t i = 0; i < merged.size(); ++i) {
      const auto* simulated = dynamic_cast<const edm4hep::SimCalorimeterHitCollection*>(collections[i]);
      const auto parts = partsOf(merged[i], fine[i]);
      for (std::size_t k = 0; k < parts.size(); ++k) {
        const calograin::Hit& cell = merged[i].hits[k];
        auto hit = hits[i].create();
        hit.setCellID(cell.cellID);
        hit.setEnergy(cell.energy);
        hit.setPosition({cell.x, cell.y, cell.z});
        if (simulated != nullptr) {
          for (const Part& part : parts[k]) {
            addLink(links[i], hit, (*simulated)[part.index], part.share);
          }
          continue;
        }
        auto cluster = clusters[i].create();
        cluster.setEnergy(hit.getEnergy());
        cluster.setPosition(hit.getPosition());
        for (const Part& part : parts[k]) {
          const auto digitised = dynamic_cast<const Hits&>(*collections[i])[part.index];
          hit.setTime(cluster.hits_size() == 0 ? digitised.getTime() : std::min(hit.getTime(), digitised.getTime()));
          cluster.addToHits(digitised);
          for (const Origin& origin : origins[digitised]) {
            addLink(links[i], hit, origin.hit, part.share * origin.weight);
          }
        }
      }
    }
    links.resize(m_linkOutputs);
    clusters.resize(m_partOutputs);
    return {std::move(hits), std::move(links), std::move(clusters)};
  }

private:
  void prepare(std::vector<calograin::Source> sources, const calograin::Allowed& allowed) override {
    requireOneEach("Hits", "Output");
    requireOneEach("Hits", "OutputLinks", /*optional=*/true);
    requireOneEach("Hits", "OutputParts", /*optional=*/true);
    m_linkOutputs = outputLocations("OutputLinks").size();
    m_partOutputs = outputLocations("OutputParts").size();
    m_design.emplace(m_file.value(), sources, allowed);

    // By these, later algorithms and later jobs know the merged hits' design.
    for (const calograin::Source& merged : m_design->describe(outputLocations("Output"))) {
      if (!merged.encoding.empty()) {
        const std::string key = podio::collMetadataParamName(merged.name, edm4hep::labels::CellIDEncoding);
        k4FWCore::putParameter(key, merged.encoding, this);
      }
      k4FWCore::putParameter(calograin::provenanceKey, merged.provenance, this);
      k4FWCore::putParameter(calograin::geometryKey, merged.geometry, this);
    }
  }

  Gaudi::Property<std::string> m_file{this, "Design", "", "A file from calograin merge --design-file"};

  std::optional<calograin::Design> m_design;
  std::size_t m_linkOutputs = 0;
  std::size_t m_partOutputs = 0;
};

DECLARE_COMPONENT(CalograinMerge)
