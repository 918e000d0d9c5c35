// overhead MODEL: the C++ library beside a bare onnxruntime call on ready tensors, with a model of the SiW
// baseline for any task.

#include <calograin/Estimator.h>

#include <onnxruntime_cxx_api.h>
#include <sys/resource.h>

#include <cstdio>
#include <ctime>
#include <random>

namespace {

template <class Call>
double microseconds(int calls, Call call) {
  const std::clock_t start = std::clock();
  for (int i = 0; i < calls; ++i) {
    call();
  }
  return 1e6 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / calls;
}

double peakMegabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss / 1024.0;
}

void compare(const char* model, std::int64_t count, int calls) {
  std::mt19937 generator(1);
  std::normal_distribution<float> across(0, 2);
  std::vector<std::vector<calograin::Hit>> hits(1);
  std::vector<float> energy, position;
  std::vector<std::int64_t> fields;
  for (int i = 0; i < count; ++i) {
    const std::int64_t layer = 3 + 4 * (i % 30), x = std::lround(across(generator)), y = std::lround(across(generator));
    const std::uint64_t id = 1 | layer << 8 | (x & 0xffff) << 32 | (y & 0xffff) << 48;
    const calograin::Hit& hit =
        hits[0].emplace_back(id, 3e-4F, 5.F * x + 2.5F, 5.F * y + 2.5F, 5.05F * layer + 12.775F);
    energy.push_back(hit.energy);
    position.insert(position.end(), {hit.x, hit.y, hit.z});
    fields.insert(fields.end(), {1, layer, x, y});
  }

  const calograin::Estimator estimator(
      model, {{.name = "Hits", .encoding = "system:8,layer:12,x:32:-16,y:-16", .merged = true}});
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1);
  Ort::Session session(environment, model, options);
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  bool merged = true;
  const std::int64_t one = 1, by3[] = {count, 3}, by4[] = {count, 4};
  const Ort::Value tensors[] = {Ort::Value::CreateTensor(memory, &merged, 1, &one, 1),
                                Ort::Value::CreateTensor(memory, energy.data(), energy.size(), &count, 1),
                                Ort::Value::CreateTensor(memory, position.data(), position.size(), by3, 2),
                                Ort::Value::CreateTensor(memory, fields.data(), fields.size(), by4, 2)};
  const char* inputs[] = {"merged", "energy_0", "position_0", "fields_0"};
  std::vector<Ort::AllocatedStringPtr> names;
  std::vector<const char*> outputs;
  for (std::size_t i = 0; i < session.GetOutputCount(); ++i) {
    outputs.push_back(names.emplace_back(session.GetOutputNameAllocated(i, Ort::AllocatorWithDefaultOptions())).get());
  }

  // Short turns, so that a change in the machine's load affects both alike.
  constexpr int turns = 100;
  double bare = 0, library = 0, early = 0;
  for (int turn = 0; turn < turns; ++turn) {
    bare += microseconds(calls / turns, [&] {
      session.Run(Ort::RunOptions{nullptr}, inputs, tensors, 4, outputs.data(), outputs.size());
    });
    library += microseconds(calls / turns, [&] { estimator.find(hits); });
    early = turn == 0 ? peakMegabytes() : early;
  }
  std::printf("| %ld | %.0f | %.0f | %.2f | %d | %.1f, %.1f |\n", count, bare / turns, library / turns, library / bare,
              calls, early, peakMegabytes());
}

} // namespace

int main(int, char** argv) {
  std::puts("| Hits | Bare, us | Library, us | Ratio | Calls | MB at the start, end |\n| --- | --- | --- | --- | --- | "
            "--- |");
  compare(argv[1], 50, 100'000);
  compare(argv[1], 500, 1000);
  compare(argv[1], 5000, 1000);
}
