#include "edm/Extender.h"

#include "edm/RootFile.h"

#include <TBranch.h>
#include <TFile.h>
#include <TTree.h>

#include <stdexcept>

namespace calograin {
namespace {

  /// Tells our file from a copy that podio made, which has the same provenance.
  constexpr std::string_view ownMark = "WrittenByCalograin";

  bool isReplaced(std::string_view branch) {
    return branch.ends_with("___CollectionTypeInfo") || branch.ends_with("___idTable") ||
           branch == "PodioBuildVersion" || branch == ownMark;
  }

  void disable(TBranch& branch) {
    branch.SetStatus(false);
    for (TObject* member : *branch.GetListOfBranches()) {
      disable(static_cast<TBranch&>(*member));
    }
  }

} // namespace

Extender::Extender(const std::string& path, const std::map<std::string, CollectionTable>& tables)
    : Writer(path, openRootFile(path, "UPDATE")) {
  for (const auto& [category, table] : tables) {
    m_tables[category] = table;
  }
  m_events = m_file->Get<TTree>("events");
  if (m_events == nullptr) {
    throw std::runtime_error("No events in " + path);
  }
}

void Extender::storeEvent() {
  for (const auto& [name, column] : m_columns) {
    check(column->branch->BackFill() > 0);
  }
  ++m_filled;
}

void Extender::storeMetadata(const Metadata& metadata) {
  if (m_filled != m_events->GetEntries()) {
    throw std::runtime_error("The new collections do not cover every event");
  }
  if (auto* old = m_file->Get<TTree>("metadata")) {
    updateParameters(*old, metadata);
  } else {
    writeNewMetadata(metadata);
  }
  replaceTables();
}

void Extender::updateParameters(TTree& old, const Metadata& metadata) {
  Parameters parameters;
  auto* keys = &parameters.stringKeys;
  auto* values = &parameters.strings;
  old.SetBranchAddress("GPStringKeys", &keys);
  old.SetBranchAddress("GPStringValues", &values);
  const std::unique_ptr<TTree> tree(old.CloneTree(0));
  // A file that hadd joined has an entry for each part.
  for (long long entry = 0; entry < old.GetEntries(); ++entry) {
    check(old.GetEntry(entry) > 0);
    parameters.update(metadata);
    check(tree->Fill() > 0);
  }
  writeTree(*tree);
  old.ResetBranchAddresses();
}

/// Whatever the old layout of the tables, they are written in ours. The definitions of the data models stay.
void Extender::replaceTables() {
  TTree& old = *m_file->Get<TTree>("podio_metadata");
  for (TObject* branch : *old.GetListOfBranches()) {
    if (isReplaced(branch->GetName())) {
      disable(static_cast<TBranch&>(*branch));
    }
  }
  const std::unique_ptr<TTree> tree(old.CloneTree(0));
  branchTables(*tree);
  bool marked = true;
  check(tree->Branch(ownMark.data(), &marked) != nullptr);
  check(old.GetEntry(0) >= 0);
  check(tree->Fill() > 0);
  writeTree(*tree);
}

} // namespace calograin
