#include "inference/Graph.h"

#include "matching/Card.h"

#include <dlfcn.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <format>
#include <fstream>
#include <sstream>

namespace calograin {
namespace {

  constexpr int newestFormat = 2;

  /// onnxruntime reports to its maker, and stores a device ID, unless this is set before it starts. Setting it when
  /// the library is loaded comes before a framework's threads, which might read the environment meanwhile.
  constexpr const char* noTelemetry = "ORT_DISABLE_TELEMETRY";
  [[maybe_unused]] const int telemetryDefault = setenv(noTelemetry, "1", /*overwrite=*/0);

  /// A shipped model by its name, or else the user's file.
  std::filesystem::path resolve(const std::string& name) {
    Dl_info library{};
    dladdr(&telemetryDefault, &library);
    const auto folder = std::filesystem::path(library.dli_fname).parent_path() / CALOGRAIN_SHIPPED_MODELS;
    const auto shipped = folder / (name + ".onnx");
    if (name.find('/') == std::string::npos && is_regular_file(shipped)) {
      return shipped;
    }
    if (!std::filesystem::is_regular_file(name)) {
      throw std::runtime_error("'" + name + "' is neither a file nor the name of a shipped model.");
    }
    return name;
  }

  /// A field of a Protocol Buffers message that holds up to 127 bytes.
  std::string protobufField(int number, const std::string& content) {
    constexpr int lengthDelimited = 2;
    return std::string{static_cast<char>(number << 3 | lengthDelimited), static_cast<char>(content.size())} + content;
  }

  /// Appended to an ONNX file, this makes a tensor an output, since Protocol Buffers merges messages that are joined.
  std::string asOutput(const std::string& tensor) {
    constexpr int graphOfModel = 7, outputOfGraph = 12, nameOfValue = 1;
    return protobufField(graphOfModel, protobufField(outputOfGraph, protobufField(nameOfValue, tensor)));
  }

  struct Columns {
    std::vector<float> energy, position;
    std::vector<std::int64_t> fields;
  };

  Columns toColumns(std::span<const Hit> hits, std::span<const Field> fields) {
    Columns columns{std::vector<float>(hits.size()), std::vector<float>(3 * hits.size()),
                    std::vector<std::int64_t>(fields.size() * hits.size())};
    for (std::size_t k = 0; k < hits.size(); ++k) {
      if (!std::isfinite(hits[k].energy + hits[k].x + hits[k].y + hits[k].z)) {
        throw std::runtime_error("A hit has a non-finite energy or position.");
      }
      columns.energy[k] = hits[k].energy;
      columns.position[3 * k] = hits[k].x;
      columns.position[3 * k + 1] = hits[k].y;
      columns.position[3 * k + 2] = hits[k].z;
      for (std::size_t f = 0; f < fields.size(); ++f) {
        columns.fields[fields.size() * k + f] = fields[f].decode(hits[k].cellID);
      }
    }
    return columns;
  }

} // namespace

Graph::Graph(const std::string& name, int threads, std::span<const char* const> exposed) {
  // This also quietens an onnxruntime that the program started before loading us.
  if (const char* choice = std::getenv(noTelemetry); choice != nullptr && std::string_view(choice) == "1") {
    m_environment.DisableTelemetryEvents();
  }
  std::ostringstream content;
  content << std::ifstream(resolve(name), std::ios::binary).rdbuf();
  const std::string original = content.str();
  std::string extended = original;
  for (const char* tensor : exposed) {
    extended += asOutput(tensor);
  }

  Ort::SessionOptions options;
  // By default the runtime pins a thread to every core, which fails in a batch slot.
  options.SetIntraOpNumThreads(threads).SetInterOpNumThreads(1);
  try {
    m_session = Ort::Session(m_environment, extended.data(), extended.size(), options);
  } catch (const Ort::Exception&) {
    // A file that lacks the tensors is no estimator, and its card or the lack of one will say what it is.
    try {
      m_session = Ort::Session(m_environment, original.data(), original.size(), options);
    } catch (const Ort::Exception& error) {
      throw std::runtime_error(name + " is not a readable ONNX model: " + error.what());
    }
  }

  Ort::AllocatorWithDefaultOptions allocator;
  const auto stored = m_session.GetModelMetadata().LookupCustomMetadataMapAllocated("calograin", allocator);
  if (!stored) {
    throw std::runtime_error(name + " was not made by calograin. Take a model from a run folder's models/.");
  }
  m_cardText = stored.get();
  readingMetadata([&] { m_card = readCard(m_cardText); });
  if (m_card["format"] > newestFormat) {
    throw std::runtime_error(name + " has a format that this calograin does not know. Upgrade.");
  }
}

void Graph::connect(const std::vector<Source>& sources, const Allowed& allowed) {
  validate(allowed);
  m_allowed = allowed;
  m_sourceCount = sources.size();
  std::vector<std::string> names;
  std::ranges::transform(sources, std::back_inserter(names), &Source::name);
  readingMetadata([&] {
    m_places = findCollections(m_card, names);
    for (const std::size_t place : m_places) {
      m_inputs.emplace_back(m_card, m_inputs.size(), sources[place]);
    }
  });

  for (std::size_t i = 0; i < m_places.size(); ++i) {
    for (const Mismatch& mismatch : m_inputs[i].mismatches()) {
      refuse(mismatch, allowed);
    }
    for (const char* name : {"energy", "position", "fields"}) {
      m_inputNames.push_back(std::format("{}_{}", name, i));
    }
  }
  m_inputNames.emplace_back("merged");
}

void requireAllSources(std::size_t used, std::size_t given) {
  if (used != given) {
    throw std::runtime_error(
        std::format("Only {} of these {} collections can be used. Leave out the others.", used, given));
  }
}

std::vector<Ort::Value> Graph::run(std::span<const std::vector<Hit>> hits, std::span<const char* const> outputs) const {
  if (hits.size() != m_sourceCount) {
    throw std::invalid_argument("Give one list of hits for each of the sources.");
  }
  std::vector<Ort::Value> tensors;
  const auto add = [&]<class T>(T* values, std::initializer_list<std::int64_t> shape, std::size_t size) {
    tensors.push_back(Ort::Value::CreateTensor(m_memory, values, size, shape.begin(), shape.size()));
  };
  std::vector<Columns> columns(m_inputs.size());
  const auto merged = std::make_unique<bool[]>(m_inputs.size());
  for (std::size_t i = 0; i < m_inputs.size(); ++i) {
    const Input& input = m_inputs[i];
    const std::vector<Hit>& list = hits[m_places[i]];
    if (const std::optional<Mismatch> mismatch = input.misplaced(list)) {
      refuse(*mismatch, m_allowed);
    }
    auto& [energy, position, fields] = columns[i] = toColumns(list, input.fields());
    add(energy.data(), {std::ssize(list)}, energy.size());
    add(position.data(), {std::ssize(list), 3}, position.size());
    add(fields.data(), {std::ssize(list), std::ssize(input.fields())}, fields.size());
    merged[i] = input.merged();
  }
  add(merged.get(), {std::ssize(m_inputs)}, m_inputs.size());

  std::vector<const char*> names;
  std::ranges::transform(m_inputNames, std::back_inserter(names), [](const auto& name) { return name.c_str(); });
  try {
    return m_session.Run(Ort::RunOptions{nullptr}, names.data(), tensors.data(), tensors.size(), outputs.data(),
                         outputs.size());
  } catch (const Ort::Exception& error) {
    throw std::runtime_error(std::string("A hit is not in the model's calorimeter. Check the readout. ") +
                             error.what());
  }
}

} // namespace calograin
