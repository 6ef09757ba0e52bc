#include <spdlog/spdlog.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <iostream>

#include "tests/simulation/simulation.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::simulation {
namespace {

constexpr const char* usage =
    "Usage: airlock-simulation [--seeds N] [--first-seed S] [--trace S]\n";
constexpr std::uint64_t seeds_between_replays = 50;

struct Options {
  std::uint64_t seeds = 300;
  std::uint64_t first_seed = 1;
  bool tracing = false;
};

std::optional<Options> options_from(const std::vector<std::string_view>& words) {
  Options options;
  if (words.size() % 2 != 0) return std::nullopt;
  for (std::size_t index = 0; index < words.size(); index += 2) {
    const std::string_view text = words[index + 1];
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc() || end != text.end()) return std::nullopt;
    if (words[index] == "--seeds" && number > 0) {
      options.seeds = number;
    } else if (words[index] == "--first-seed") {
      options.first_seed = number;
    } else if (words[index] == "--trace") {
      options = {.seeds = 1, .first_seed = number, .tracing = true};
    } else {
      return std::nullopt;
    }
  }
  return options;
}

// A run that takes the process down must still name its seed.
std::string crash_notice;

void name_seed_and_die(int number) {
  std::ignore = write(STDERR_FILENO, crash_notice.data(), crash_notice.size());
  std::signal(number, SIG_DFL);
  std::raise(number);
}

int run_seeds(const Options& options) {
  spdlog::set_level(options.tracing ? spdlog::level::debug : spdlog::level::off);
  std::cout << std::unitbuf;
  for (const int number : {SIGABRT, SIGSEGV}) std::signal(number, name_seed_and_die);
  // Output and secrets are real files, and syncing them costs nothing in memory.
  if (access("/dev/shm", W_OK) == 0) setenv("TMPDIR", "/dev/shm", 1);
  const testing::TemporaryFolder temporary;
  const Path folder = temporary.path / "data";

  std::uint64_t failed = 0;
  for (std::uint64_t seed = options.first_seed; seed < options.first_seed + options.seeds; ++seed) {
    crash_notice = "seed " + std::to_string(seed) + " crashed\n";
    Verdict verdict = simulate(seed, folder, options.tracing);
    if (!verdict.violation && seed % seeds_between_replays == 0 &&
        simulate(seed, folder, false).fingerprint != verdict.fingerprint) {
      verdict.violation = "a seed reproduces its run: the second differs";
    }
    if (!verdict.violation) continue;
    ++failed;
    std::cout << "seed " << seed << " breaks: " << *verdict.violation << '\n';
  }
  if (failed > 0 && !options.tracing) std::cout << "To see every step of one, use --trace SEED\n";
  std::cout << options.seeds - failed << " passed, " << failed << " failed\n";
  return failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace airlock::simulation

int main(int count, char** words) try {
  using namespace airlock::simulation;
  if (const auto options = options_from({words + 1, words + count})) return run_seeds(*options);
  std::cerr << usage;
  return 2;
} catch (const std::exception& exception) {
  std::cerr << exception.what() << '\n';
  return 1;
}
