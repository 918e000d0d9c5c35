#pragma once

#include "matching/Input.h"

#include <nlohmann/json.hpp>
#include <onnxruntime_cxx_api.h>

namespace calograin {

/// An ONNX file of calograin's, in onnxruntime. Any number of threads may run it at once.
class Graph {
public:
  /// `name` is a path, or a shipped model's name. The `exposed` tensors become outputs beside the file's own.
  Graph(const std::string& name, int threads, std::span<const char* const> exposed = {});

  const std::string& cardText() const { return m_cardText; }
  const nlohmann::json& card() const { return m_card; }

  /// Matches each of the card's collections with one of the sources. Throws std::runtime_error to refuse them.
  void connect(const std::vector<Source>& sources, const Allowed& allowed);

  /// For each of the card's collections, its place among the sources.
  const std::vector<std::size_t>& places() const { return m_places; }

  /// `hits` has a list for each source.
  std::vector<Ort::Value> run(std::span<const std::vector<Hit>> hits, std::span<const char* const> outputs) const;

private:
  Ort::Env m_environment{ORT_LOGGING_LEVEL_FATAL, "calograin"};
  Ort::MemoryInfo m_memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  /// Running a session is thread-safe, but not declared const.
  mutable Ort::Session m_session{nullptr};
  std::string m_cardText;
  nlohmann::json m_card;

  Allowed m_allowed;
  std::size_t m_sourceCount = 0;
  std::vector<std::size_t> m_places;
  std::vector<Input> m_inputs;
  std::vector<std::string> m_inputNames;
};

/// Throws if a source is left over, whose hits would be ignored.
void requireAllSources(std::size_t used, std::size_t given);

template <class T>
std::span<const T> valuesOf(const Ort::Value& tensor) {
  return {tensor.GetTensorData<T>(), tensor.GetTensorTypeAndShapeInfo().GetElementCount()};
}

} // namespace calograin
