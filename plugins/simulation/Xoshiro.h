#pragma once

#include <CLHEP/Random/RandomEngine.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <stdexcept>

namespace calograin {

/// Blackman and Vigna's xoshiro256++ as a CLHEP engine. Geant4's default, MixMax, takes a twentieth of a shower's time.
class Xoshiro final : public CLHEP::HepRandomEngine {
public:
  /// Uniform in (0, 1), without either end.
  double flat() override {
    auto& s = m_state;
    const std::uint64_t bits = std::rotl(s[0] + s[3], 23) + s[0];
    const std::uint64_t shifted = s[1] << 17;
    s[2] ^= s[0];
    s[3] ^= s[1];
    s[1] ^= s[2];
    s[0] ^= s[3];
    s[2] ^= shifted;
    s[3] = std::rotl(s[3], 45);
    return static_cast<double>(static_cast<std::int64_t>((bits >> 11) | 1)) * 0x1p-53;
  }

  void flatArray(int size, double* values) override {
    std::generate_n(values, size, [this] { return flat(); });
  }

  void setSeed(long seed, int) override { setSeeds(&seed, 1); }

  void setSeeds(const long* seeds, int count) override {
    std::uint64_t word = 0;
    for (int i = 0; i < 8; ++i) {
      word = splitMix(word + seeds[i % std::max(count, 1)]);
      m_state[i % 4] = word;
    }
  }

  std::vector<unsigned long> put() const override { return {m_state.begin(), m_state.end()}; }
  bool get(const std::vector<unsigned long>& state) override {
    std::copy_n(state.begin(), m_state.size(), m_state.begin());
    return true;
  }

  std::string name() const override { return "Xoshiro256PlusPlus"; }
  void showStatus() const override {}
  void saveStatus(const char*) const override { refuseFiles(); }
  void restoreStatus(const char*) override { refuseFiles(); }

  /// One step of SplitMix64, which spreads a seed over all bits.
  static std::uint64_t splitMix(std::uint64_t x) {
    x += 0x9e3779b97f4a7c15ULL;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
  }

private:
  static void refuseFiles() {
    throw std::runtime_error("To repeat an event, give its seed and --meta.eventNumberOffset, not an engine's state.");
  }

  std::array<std::uint64_t, 4> m_state{1, 2, 3, 4};
};

} // namespace calograin
