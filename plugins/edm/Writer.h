#pragma once

#include "edm/Types.h"

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

class TBranch;
class TFile;
class TTree;

namespace calograin {

/// podio's ID for a collection: MurmurHash3_x86_32 of its name, with seed 0.
std::uint32_t collectionID(const std::string& name);

/// The reference of a relation that points nowhere.
inline constexpr podio::ObjectID noObject{-2, 0};

/// String parameters, by key.
using Metadata = std::map<std::string, std::vector<std::string>>;

/// The collections of one of podio's categories, such as "events".
using CollectionTable = std::vector<podio::root_utils::CollectionWriteInfo>;

/// Writes an EDM4hep file in podio's TTree format, with ROOT alone. Any failure, a full disk included, throws.
class Writer {
public:
  /// One branch of the event tree: a vector of structs or numbers.
  class Column {
  public:
    virtual ~Column() = default;
    virtual std::size_t itemSize() const = 0;
    virtual void assign(std::span<const std::byte> items) = 0;
    TBranch* branch = nullptr;
  };

  template <class T>
  struct TypedColumn : Column {
    std::size_t itemSize() const override { return sizeof(T); }
    void assign(std::span<const std::byte> bytes) override {
      const auto* first = reinterpret_cast<const T*>(bytes.data());
      items.assign(first, first + bytes.size() / sizeof(T));
    }
    std::vector<T> items;
  };

  explicit Writer(const std::string& path);
  virtual ~Writer();

  /// Adds a collection of a type such as "CalorimeterHit", with a branch "_<name>_<member>" for each of its relations
  /// and vector members. A link's type is in full, like "podio::LinkCollection<edm4hep::Cluster,edm4hep::MCParticle>".
  /// All collections come before the first event.
  void addCollection(const std::string& name, const std::string& type);

  Column& column(const std::string& branch) { return *m_columns.at(branch); }

  template <class T>
  std::vector<T>& items(const std::string& branch) {
    return dynamic_cast<TypedColumn<T>&>(column(branch)).items;
  }

  /// Stores the columns as one event, and empties them.
  void fill();

  /// Appends the events of a file that has the same collections, without recompressing them.
  void append(const std::string& path);

  /// Stores string parameters in the metadata, and completes the file. Without this call podio cannot read it.
  void close(const Metadata& metadata);

protected:
  /// podio's generic parameters. k4run needs these branches in every tree, even when they are empty.
  struct Parameters {
    void branch(TTree& tree);
    /// Adds these string parameters, in place of any with the same keys.
    void update(const Metadata& metadata);
    std::vector<std::string> intKeys, floatKeys, doubleKeys, stringKeys;
    std::vector<std::vector<int>> ints;
    std::vector<std::vector<float>> floats;
    std::vector<std::vector<double>> doubles;
    std::vector<std::vector<std::string>> strings;
  };

  /// Leaves m_events to the caller.
  Writer(const std::string& path, std::unique_ptr<TFile> file);

  virtual void storeEvent();
  virtual void storeMetadata(const Metadata& metadata);

  /// Writes a tree "metadata" that has nothing but these parameters.
  void writeNewMetadata(const Metadata& metadata);
  /// Gives podio's own tree its branches for m_tables and for the version of the layout.
  void branchTables(TTree& tree);
  void writeTree(TTree& tree) const;
  void check(bool succeeded) const;

  std::map<std::string, std::unique_ptr<Column>> m_columns;
  std::map<std::string, CollectionTable> m_tables{{"events", {}}, {"metadata", {}}};
  /// The podio whose layout this is. Readers pick their code path by it.
  podio::version::Version m_podioVersion{1, 7, 0};
  Parameters m_eventParameters;
  std::unique_ptr<TFile> m_file;
  TTree* m_events = nullptr;

private:
  template <class T>
  void addColumn(const std::string& branch);

  std::string m_path;
  TTree* m_podioTree = nullptr;
};

} // namespace calograin
