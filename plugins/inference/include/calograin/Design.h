#pragma once

#include <calograin/Source.h>

#include <memory>
#include <span>

namespace calograin {

struct MergedHits {
  std::vector<Hit> hits;
  /// For each fine hit, the place of its merged hit. It is -1 if that is not read, or is below the threshold.
  std::vector<std::int64_t> targets;
};

/// Applies a design's merging and threshold, by the tables in a file of `calograin merge --design-file`.
/// Any number of threads may call one design at once.
class Design {
public:
  /// Throws std::runtime_error if the file cannot be read, or if the sources are not the hits that it was made for.
  Design(const std::string& path, const std::vector<Source>& sources, const Allowed& allowed = {});
  ~Design();
  Design(Design&&) noexcept;
  Design& operator=(Design&&) noexcept;

  /// One event: a list of hits for each source, and the result for each.
  std::vector<MergedHits> operator()(std::span<const std::vector<Hit>> collections) const;

  /// The metadata of the merged hits, if those of each source get these names. It is what an Estimator needs to know
  /// them by. All have the same provenance and geometry, which still hold what they did of the fine hits.
  std::vector<Source> describe(const std::vector<std::string>& names) const;

private:
  struct Implementation;
  std::unique_ptr<Implementation> m_implementation;
};

} // namespace calograin
