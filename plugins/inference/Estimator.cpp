#include "calograin/Estimator.h"

#include "inference/Input.h"

#include <nlohmann/json.hpp>
#include <onnxruntime_cxx_api.h>

#include <cmath>
#include <stdexcept>

namespace calograin {
namespace {

  constexpr int newestFormat = 1;

  Ort::Session open(const Ort::Env& environment, const std::string& path, int threads) {
    Ort::SessionOptions options;
    // By default the runtime pins a thread to every core, which fails in a batch slot.
    options.SetIntraOpNumThreads(threads).SetInterOpNumThreads(1);
    try {
      return {environment, path.c_str(), options};
    } catch (const Ort::Exception& error) {
      throw std::runtime_error(path + " is not a readable ONNX model: " + error.what());
    }
  }

  struct Columns {
    std::vector<float> energy, position;
    std::vector<std::int64_t> fields;
  };

} // namespace

struct Estimator::Implementation {
  Implementation(const std::string& path, int threads) : session(open(environment, path, threads)) {}

  Ort::Env environment{ORT_LOGGING_LEVEL_FATAL, "calograin"};
  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  Ort::Session session;
  std::string card;
  std::vector<Input> inputs;
  std::vector<std::string> inputNames{"merged"};
  std::vector<const char*> inputNamePointers;
  std::vector<std::uint8_t> merged;
  double lowest = 0;
  double highest = 0;
};

Estimator::Estimator(const std::string& modelPath, const std::vector<Source>& sources, int threads)
    : m_implementation(std::make_unique<Implementation>(modelPath, threads)) {
  Implementation& self = *m_implementation;
  Ort::AllocatorWithDefaultOptions allocator;
  const auto stored = self.session.GetModelMetadata().LookupCustomMetadataMapAllocated("calograin", allocator);
  if (!stored) {
    throw std::runtime_error(modelPath + " was not made by calograin. Take a model from a run folder's models/.");
  }
  self.card = stored.get();
  const auto card = nlohmann::json::parse(self.card);
  if (card.at("format") > newestFormat) {
    throw std::runtime_error(modelPath + " has a format that this calograin does not know. Upgrade.");
  }
  self.lowest = card.at("energy_range_gev").at(0);
  self.highest = card.at("energy_range_gev").at(1);

  const nlohmann::json& collections = card.at("collections");
  if (collections.size() != sources.size()) {
    std::string names;
    for (const auto& collection : collections) {
      names += " " + collection.at("name").get<std::string>();
    }
    throw std::runtime_error("The model takes these collections, in this order:" + names + ". It was given " +
                             std::to_string(sources.size()) + ".");
  }
  for (std::size_t i = 0; i < sources.size(); ++i) {
    self.merged.push_back(self.inputs.emplace_back(collections[i], sources[i]).merged());
    for (const char* name : {"energy_", "position_", "fields_"}) {
      self.inputNames.push_back(name + std::to_string(i));
    }
  }
  for (const std::string& name : self.inputNames) {
    self.inputNamePointers.push_back(name.c_str());
  }
}

Estimator::~Estimator() = default;
Estimator::Estimator(Estimator&&) noexcept = default;
Estimator& Estimator::operator=(Estimator&&) noexcept = default;

const std::string& Estimator::card() const { return m_implementation->card; }

Estimate Estimator::operator()(std::span<const std::vector<Hit>> collections) const {
  Implementation& self = *m_implementation;
  if (collections.size() != self.inputs.size()) {
    throw std::invalid_argument("Give one list of hits for each of the estimator's sources.");
  }
  std::vector<Ort::Value> tensors;
  const auto add = [&]<class T>(T* values, std::initializer_list<std::int64_t> shape, std::size_t size) {
    tensors.push_back(Ort::Value::CreateTensor(self.memory, values, size, shape.begin(), shape.size()));
  };
  add(reinterpret_cast<bool*>(self.merged.data()), {std::ssize(self.merged)}, self.merged.size());

  std::vector<Columns> columns(collections.size());
  for (std::size_t i = 0; i < collections.size(); ++i) {
    const std::vector<Hit>& hits = collections[i];
    const std::size_t fieldCount = self.inputs[i].fieldCount();
    auto& [energy, position, fields] = columns[i];
    energy.resize(hits.size());
    position.resize(3 * hits.size());
    fields.resize(fieldCount * hits.size());
    for (std::size_t k = 0; k < hits.size(); ++k) {
      if (!std::isfinite(hits[k].energy)) {
        throw std::runtime_error("A hit has a non-finite energy.");
      }
      energy[k] = hits[k].energy;
      position[3 * k] = hits[k].x;
      position[3 * k + 1] = hits[k].y;
      position[3 * k + 2] = hits[k].z;
      self.inputs[i].decode(hits[k].cellID, &fields[fieldCount * k]);
    }
    add(energy.data(), {std::ssize(hits)}, energy.size());
    add(position.data(), {std::ssize(hits), 3}, position.size());
    add(fields.data(), {std::ssize(hits), static_cast<std::int64_t>(fieldCount)}, fields.size());
  }

  constexpr const char* outputNames[] = {"estimate", "uncertainty"};
  try {
    const auto outputs = self.session.Run(Ort::RunOptions{nullptr}, self.inputNamePointers.data(), tensors.data(),
                                          tensors.size(), outputNames, std::size(outputNames));
    const float energy = *outputs[0].GetTensorData<float>();
    return {energy, *outputs[1].GetTensorData<float>(), !(energy >= self.lowest && energy <= self.highest)};
  } catch (const Ort::Exception& error) {
    throw std::runtime_error(std::string("A hit is not in the model's calorimeter. Check the readout. ") +
                             error.what());
  }
}

} // namespace calograin
