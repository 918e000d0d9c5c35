// calograin-write: the EDM4hep writer as a process, for calograin.edm.writer. Apart from Python, it shares no
// symbols with TensorFlow or with podio's dictionaries, and it compresses while Python computes.
//
// Standard input is one line of JSON, then binary chunks of events:
//   {"path", "collections": [[name, type]], "columns": [[branch, item size]], "metadata": {key: [text]}, "append":
//   [path]} chunk: int64 events; then for each column, int64 items per event and the items as C structs end:   int64 -1
// Input that stops before the end leaves no complete file.

#include "edm/Writer.h"

#include <nlohmann/json.hpp>

#include <iostream>
#include <numeric>

namespace {

struct Input {
  calograin::Writer::Column* column;
  std::vector<std::int64_t> counts;
  std::vector<std::byte> bytes;
  std::size_t next = 0;
};

template <class T>
void read(std::span<T> items) {
  std::cin.read(reinterpret_cast<char*>(items.data()), static_cast<std::streamsize>(items.size_bytes()));
}

bool copyChunk(calograin::Writer& writer, std::vector<Input>& inputs) {
  std::int64_t events = 0;
  read(std::span(&events, 1));
  if (events < 0) {
    return false;
  }
  for (Input& input : inputs) {
    input.counts.resize(events);
    read(std::span(input.counts));
    input.bytes.resize(std::reduce(input.counts.begin(), input.counts.end()) * input.column->itemSize());
    read(std::span(input.bytes));
    input.next = 0;
  }
  for (std::int64_t event = 0; event < events; ++event) {
    for (Input& input : inputs) {
      const std::size_t size = input.counts[event] * input.column->itemSize();
      input.column->assign(std::span(input.bytes).subspan(input.next, size));
      input.next += size;
    }
    writer.fill();
  }
  return true;
}

} // namespace

int main() {
  try {
    std::ios::sync_with_stdio(false);
    std::cin.exceptions(std::ios::failbit | std::ios::badbit);
    std::string line;
    std::getline(std::cin, line);
    const auto header = nlohmann::json::parse(line);

    calograin::Writer writer(header.at("path"));
    for (const auto& collection : header.at("collections")) {
      writer.addCollection(collection.at(0), collection.at(1));
    }
    std::vector<Input> inputs;
    for (const auto& column : header.at("columns")) {
      inputs.push_back({&writer.column(column.at(0)), {}, {}});
      if (inputs.back().column->itemSize() != column.at(1)) {
        throw std::runtime_error("This EDM4hep lays out " + column.at(0).dump() + " differently from schema 6");
      }
    }
    for (const auto& path : header.at("append")) {
      writer.append(path);
    }
    while (copyChunk(writer, inputs)) {
    }
    writer.close(header.at("metadata"));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
