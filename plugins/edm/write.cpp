// calograin-write: the EDM4hep writer as a process, for calograin.edm.writer. Apart from Python, it shares no
// symbols with TensorFlow or with podio's dictionaries, and it compresses while Python computes.
//
// Standard input is one line of JSON, and then binary chunks of events. The JSON has:
//   path         the file to write
//   collections  [[name, type]]
//   columns      [[branch, bytes of an item]]
//   metadata     {key: [text]}
//   append       [path] of files whose events come first
//   existing     null for a new file. To add to the events of `path`: {category: [its collections]}
// A chunk is an int64 count of events; then for each column, an int64 count of items for each event and the items as
// C structs. A count of -1 events is the end. Input that stops before it leaves no complete file.

#include "edm/Extender.h"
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

std::unique_ptr<calograin::Writer> openWriter(const nlohmann::json& header) {
  const std::string path = header.at("path");
  if (header.at("existing").is_null()) {
    return std::make_unique<calograin::Writer>(path);
  }
  std::map<std::string, calograin::CollectionTable> tables;
  for (const auto& [category, collections] : header.at("existing").items()) {
    auto& table = tables[category];
    for (const auto& each : collections) {
      table.push_back(
          {each.at("id"), each.at("type"), each.at("subset"), each.at("schema"), each.at("name"), each.at("storage")});
    }
  }
  return std::make_unique<calograin::Extender>(path, tables);
}

} // namespace

int main() {
  try {
    std::ios::sync_with_stdio(false);
    std::cin.exceptions(std::ios::failbit | std::ios::badbit);
    std::string line;
    std::getline(std::cin, line);
    const auto header = nlohmann::json::parse(line);

    const auto opened = openWriter(header);
    calograin::Writer& writer = *opened;
    for (const auto& collection : header.at("collections")) {
      writer.addCollection(collection.at(0), collection.at(1));
    }
    std::vector<Input> inputs;
    for (const auto& column : header.at("columns")) {
      const std::string branch = column.at(0);
      Input& input = inputs.emplace_back();
      input.column = &writer.column(branch);
      if (input.column->itemSize() != column.at(1)) {
        throw std::runtime_error("This EDM4hep lays out " + branch + " differently from schema 6");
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
