#include "edm/Writer.h"

#include "edm/RootFile.h"

#include <Compression.h>
#include <TBranch.h>
#include <TClass.h>
#include <TFile.h>
#include <TTree.h>

#include <algorithm>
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
  /// podio's links have a schema of their own.
  constexpr unsigned linkSchemaVersion = 1;

  /// Zstandard's cheapest level. Higher ones save a few percent, and cost more than a library event does.
  constexpr int compression = 501;
  /// Fixed baskets keep the memory flat. uproot's cost per basket is small beside this size.
  constexpr int basketBytes = 1 << 20;
  /// ROOT's default, for branches that hold little.
  constexpr int smallBasketBytes = 32000;

  /// For a type with no dictionary ROOT only prints an error, and would go on to write a file without the branch.
  template <class T>
  TBranch* makeBranch(TTree& tree, const std::string& name, T& object, int bytes = smallBasketBytes) {
    const TClass* type = TClass::GetClass<T>();
    TBranch* branch = type != nullptr && type->HasDictionary() ? tree.Branch(name.c_str(), &object, bytes) : nullptr;
    if (branch == nullptr) {
      throw std::runtime_error("ROOT has no dictionary for the branch " + name +
                               ". Source the environment that calograin was built in, or install it again.");
    }
    return branch;
  }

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
  makeBranch(tree, "GPIntKeys", intKeys);
  makeBranch(tree, "GPIntValues", ints);
  makeBranch(tree, "GPFloatKeys", floatKeys);
  makeBranch(tree, "GPFloatValues", floats);
  makeBranch(tree, "GPDoubleKeys", doubleKeys);
  makeBranch(tree, "GPDoubleValues", doubles);
  makeBranch(tree, "GPStringKeys", stringKeys);
  makeBranch(tree, "GPStringValues", strings);
}

void Writer::Parameters::update(const Metadata& metadata) {
  for (const auto& [key, values] : metadata) {
    const std::size_t at = std::ranges::find(stringKeys, key) - stringKeys.begin();
    if (at == stringKeys.size()) {
      stringKeys.push_back(key);
      strings.emplace_back();
    }
    strings.at(at) = values;
  }
}

Writer::Writer(const std::string& path, std::unique_ptr<TFile> file) : m_file(std::move(file)), m_path(path) {
  // Past this size ROOT would go on in a second file.
  TTree::SetMaxTreeSize(1LL << 50);
}

Writer::Writer(const std::string& path) : Writer(path, createRootFile(path, compression)) {
  m_events = new TTree("events", "events data tree", 99, m_file.get());
  m_events->SetAutoSave(0);
  m_events->SetAutoFlush(0);
  m_eventParameters.branch(*m_events);
  // It is filled last, but a missing dictionary should stop a job before its events.
  m_podioTree = new TTree("podio_metadata", "metadata tree for podio I/O functionality", 99, m_file.get());
  branchTables(*m_podioTree);
}

Writer::~Writer() = default;

void Writer::check(bool succeeded) const {
  if (!succeeded || m_file->TestBit(TFile::kWriteError)) {
    throw std::runtime_error("Cannot write " + m_path + ": " + std::strerror(errno));
  }
}

template <class T>
void Writer::addColumn(const std::string& branch) {
  auto column = std::make_unique<TypedColumn<T>>();
  column->branch = makeBranch(*m_events, branch, column->items, basketBytes);
  column->branch->SetCompressionSettings(compression);
  m_columns[branch] = std::move(column);
}

void Writer::addCollection(const std::string& name, const std::string& type) {
  using podio::ObjectID;
  const std::string member = "_" + name + "_";
  podio::root_utils::CollectionWriteInfo info{collectionID(name),
                                              "edm4hep::" + type + "Collection",
                                              false,
                                              schemaVersion,
                                              name,
                                              "std::vector<edm4hep::" + type + "Data>"};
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
  } else if (type == "SimTrackerHit") {
    addColumn<edm4hep::SimTrackerHitData>(name);
    addColumn<ObjectID>(member + "particle");
  } else if (type == "ReconstructedParticle") {
    addColumn<edm4hep::ReconstructedParticleData>(name);
    addColumn<ObjectID>(member + "clusters");
    addColumn<ObjectID>(member + "tracks");
    addColumn<ObjectID>(member + "particles");
    addColumn<ObjectID>(member + "decayVertex");
  } else if (type.starts_with("podio::LinkCollection<")) {
    addColumn<podio::LinkData>(name);
    addColumn<ObjectID>(member + "from");
    addColumn<ObjectID>(member + "to");
    info.dataType = type;
    info.schemaVersion = linkSchemaVersion;
    info.storageType = "std::vector<podio::LinkData>";
  } else {
    throw std::invalid_argument("Cannot write collections of type " + type);
  }
  m_tables["events"].push_back(info);
}

void Writer::storeEvent() { check(m_events->Fill() > 0); }

void Writer::fill() {
  storeEvent();
  for (auto& [branch, column] : m_columns) {
    column->assign({});
  }
}

void Writer::append(const std::string& path) {
  const auto source = openRootFile(path, "READ");
  auto* events = source->Get<TTree>("events");
  if (events == nullptr) {
    throw std::runtime_error("No events in " + path);
  }
  const auto expected = m_events->GetEntries() + events->GetEntries();
  m_events->CopyEntries(events, -1, "fast");
  check(m_events->GetEntries() == expected);
}

void Writer::branchTables(TTree& tree) {
  for (auto& [category, table] : m_tables) {
    makeBranch(tree, category + "___CollectionTypeInfo", table);
  }
  makeBranch(tree, "PodioBuildVersion", m_podioVersion);
}

void Writer::writeTree(TTree& tree) const { check(tree.Write("", TObject::kOverwrite) > 0); }

void Writer::writeNewMetadata(const Metadata& metadata) {
  Parameters parameters;
  parameters.update(metadata);
  TTree tree("metadata", "metadata data tree", 99, m_file.get());
  parameters.branch(tree);
  check(tree.Fill() > 0);
  writeTree(tree);
}

void Writer::storeMetadata(const Metadata& metadata) {
  writeNewMetadata(metadata);
  check(m_podioTree->Fill() > 0);
  writeTree(*m_podioTree);
}

void Writer::close(const Metadata& metadata) {
  // Trees are written and cloned into the current directory, which opening any other file changes.
  const TDirectory::TContext current(m_file.get());
  writeTree(*m_events);
  storeMetadata(metadata);
  m_file->Close();
  check(true);
}

} // namespace calograin
