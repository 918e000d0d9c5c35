#include "edm/Writer.h"

#include <Compression.h>
#include <TFile.h>
#include <TTree.h>

#include <bit>
#include <cstring>
#include <stdexcept>

#ifdef CALOGRAIN_REAL_EDM4HEP
#include <edm4hep/DatamodelDefinition.h>
#endif

namespace calograin {
namespace {

#ifdef CALOGRAIN_REAL_EDM4HEP
  constexpr unsigned schemaVersion = edm4hep::meta::schemaVersion;
#else
  constexpr unsigned schemaVersion = 6;
#endif
  /// The podio whose layout this is. Readers pick their code path by it.
  constexpr podio::version::Version podioVersion{1, 7, 0};

  /// Zstandard's cheapest level. Higher ones save a few percent, and cost more than a library event does.
  constexpr int compression = 501;
  /// Fixed baskets keep the memory flat. uproot's cost per basket is small beside this size.
  constexpr int basketBytes = 1 << 20;

} // namespace

std::uint32_t collectionID(const std::string& name) {
  const auto scramble = [](std::uint32_t word) { return std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U; };
  std::uint32_t hash = 0;
  for (std::size_t at = 0; at < name.size(); at += 4) {
    const std::size_t length = std::min<std::size_t>(4, name.size() - at);
    std::uint32_t word = 0;
    std::memcpy(&word, name.data() + at, length);
    hash ^= scramble(word);
    if (length == 4) {
      hash = std::rotl(hash, 13) * 5 + 0xe6546b64U;
    }
  }
  hash ^= static_cast<std::uint32_t>(name.size());
  hash = (hash ^ (hash >> 16)) * 0x85ebca6bU;
  hash = (hash ^ (hash >> 13)) * 0xc2b2ae35U;
  return hash ^ (hash >> 16);
}

void Writer::Parameters::branch(TTree& tree) {
  tree.Branch("GPIntKeys", &intKeys);
  tree.Branch("GPIntValues", &ints);
  tree.Branch("GPFloatKeys", &floatKeys);
  tree.Branch("GPFloatValues", &floats);
  tree.Branch("GPDoubleKeys", &doubleKeys);
  tree.Branch("GPDoubleValues", &doubles);
  tree.Branch("GPStringKeys", &stringKeys);
  tree.Branch("GPStringValues", &strings);
}

Writer::Writer(const std::string& path) : m_file(std::make_unique<TFile>(path.c_str(), "RECREATE", "", compression)) {
  check(!m_file->IsZombie());
  // Past this size ROOT would go on in a second file.
  TTree::SetMaxTreeSize(1LL << 50);
  m_events = new TTree("events", "events data tree", 99, m_file.get());
  m_events->SetAutoSave(0);
  m_events->SetAutoFlush(0);
  m_eventParameters.branch(*m_events);
}

Writer::~Writer() = default;

void Writer::check(bool succeeded) const {
  if (!succeeded || m_file->TestBit(TFile::kWriteError)) {
    throw std::runtime_error(std::string("Cannot write ") + m_file->GetName() + ": " + std::strerror(errno));
  }
}

template <class T>
void Writer::addColumn(const std::string& branch) {
  auto column = std::make_unique<TypedColumn<T>>();
  check(m_events->Branch(branch.c_str(), &column->items, basketBytes) != nullptr);
  m_columns[branch] = std::move(column);
}

void Writer::addCollection(const std::string& name, const std::string& type) {
  using podio::ObjectID;
  const std::string member = "_" + name + "_";
  if (type == "EventHeader") {
    addColumn<edm4hep::EventHeaderData>(name);
    addColumn<double>(member + "weights");
  } else if (type == "MCParticle") {
    addColumn<edm4hep::MCParticleData>(name);
    addColumn<ObjectID>(member + "parents");
    addColumn<ObjectID>(member + "daughters");
  } else if (type == "SimCalorimeterHit") {
    addColumn<edm4hep::SimCalorimeterHitData>(name);
    addColumn<ObjectID>(member + "contributions");
  } else if (type == "CaloHitContribution") {
    addColumn<edm4hep::CaloHitContributionData>(name);
    addColumn<ObjectID>(member + "particle");
  } else if (type == "CalorimeterHit") {
    addColumn<edm4hep::CalorimeterHitData>(name);
  } else if (type == "Cluster") {
    addColumn<edm4hep::ClusterData>(name);
    addColumn<ObjectID>(member + "clusters");
    addColumn<ObjectID>(member + "hits");
    addColumn<float>(member + "shapeParameters");
    addColumn<float>(member + "subdetectorEnergies");
  } else {
    throw std::invalid_argument("Cannot write collections of type " + type);
  }
  m_collections.push_back({collectionID(name), "edm4hep::" + type + "Collection", false, schemaVersion, name,
                           "std::vector<edm4hep::" + type + "Data>"});
}

void Writer::fill() {
  check(m_events->Fill() > 0);
  for (auto& [branch, column] : m_columns) {
    column->assign({});
  }
}

void Writer::append(const std::string& path) {
  TFile source(path.c_str());
  auto* events = source.Get<TTree>("events");
  if (events == nullptr) {
    throw std::runtime_error("No events in " + path);
  }
  const auto expected = m_events->GetEntries() + events->GetEntries();
  m_events->CopyEntries(events, -1, "fast");
  check(m_events->GetEntries() == expected);
}

void Writer::close(const std::map<std::string, std::vector<std::string>>& metadata) {
  Parameters parameters;
  for (const auto& [key, values] : metadata) {
    parameters.stringKeys.push_back(key);
    parameters.strings.push_back(values);
  }
  auto* metadataTree = new TTree("metadata", "metadata data tree", 99, m_file.get());
  parameters.branch(*metadataTree);
  check(metadataTree->Fill() > 0);

  auto* podioTree = new TTree("podio_metadata", "metadata tree for podio I/O functionality", 99, m_file.get());
  std::vector<podio::root_utils::CollectionWriteInfo> none;
  podio::version::Version version = podioVersion;
  podioTree->Branch("events___CollectionTypeInfo", &m_collections);
  podioTree->Branch("metadata___CollectionTypeInfo", &none);
  podioTree->Branch("PodioBuildVersion", &version);
  check(podioTree->Fill() > 0);

  check(m_file->Write() > 0);
  m_file->Close();
  check(true);
}

} // namespace calograin
