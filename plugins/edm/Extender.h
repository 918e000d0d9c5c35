#pragma once

#include "edm/Writer.h"

namespace calograin {

/// Adds collections to the events of an existing file, in place. What the file holds is never read or rewritten, so it
/// needs no dictionary, and each collection keeps its schema version. The file must be a TTree of podio 1.0 or later.
class Extender : public Writer {
public:
  /// `tables` lists the collections that each of the file's categories has.
  Extender(const std::string& path, const std::map<std::string, CollectionTable>& tables);

private:
  void storeEvent() override;
  void storeMetadata(const Metadata& metadata) override;
  void updateParameters(TTree& old, const Metadata& metadata);
  void replaceTables();

  long long m_filled = 0;
};

} // namespace calograin
