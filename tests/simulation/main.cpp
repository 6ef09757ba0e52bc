#include <spdlog/spdlog.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <iostream>

#include "tests/simulation/cluster/cluster_simulation.hpp"
#include "tests/simulation/store/store_simulation.hpp"

namespace airlock::simulation {
namespace {

constexpr const char* usage =
    "Usage: airlock-simulation [--seeds N] [--cluster-seeds N] [--store-seeds N]\n"
    "                          [--first-seed S] [--tally]\n"
    "       airlock-simulation --trace S | --trace-cluster S | --trace-store S\n";
constexpr std::uint64_t seeds_between_replays = 25;
constexpr std::uint64_t usual_seeds = 300;
constexpr std::uint64_t usual_cluster_seeds = 50;
constexpr std::uint64_t usual_store_seeds = 20;

struct Options {
  std::uint64_t seeds = 0;
  std::uint64_t cluster_seeds = 0;
  std::uint64_t store_seeds = 0;
  std::uint64_t first_seed = 1;
  bool tracing = false;
  bool prints_tally = false;
};

std::optional<Options> options_from(std::vector<std::string_view> words) {
  Options options{.prints_tally = std::erase(words, "--tally") > 0};
  if (words.size() % 2 != 0) return std::nullopt;
  for (std::size_t index = 0; index < words.size(); index += 2) {
    const std::string_view text = words[index + 1];
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc() || end != text.end()) return std::nullopt;
    if (words[index] == "--seeds" && number > 0) {
      options.seeds = number;
    } else if (words[index] == "--cluster-seeds" && number > 0) {
      options.cluster_seeds = number;
    } else if (words[index] == "--store-seeds" && number > 0) {
      options.store_seeds = number;
    } else if (words[index] == "--trace-store") {
      options = {.store_seeds = 1, .first_seed = number, .tracing = true};
    } else if (words[index] == "--first-seed") {
      options.first_seed = number;
    } else if (words[index] == "--trace") {
      options = {.seeds = 1, .first_seed = number, .tracing = true};
    } else if (words[index] == "--trace-cluster") {
      options = {.cluster_seeds = 1, .first_seed = number, .tracing = true};
    } else {
      return std::nullopt;
    }
  }
  if (options.seeds == 0 && options.cluster_seeds == 0 && options.store_seeds == 0) {
    options.store_seeds = usual_store_seeds;
    options.seeds = usual_seeds;
    options.cluster_seeds = usual_cluster_seeds;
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

struct Series {
  std::string name;
  const char* trace_flag;
  decltype(&simulate) run;
  std::uint64_t seeds;
  bool is_exact = true;  ///< A seed gives the very same run each time.
  Tally tally;
};

bool passes(Series& series, const Options& options) {
  if (series.seeds == 0) return true;
  const testing::TemporaryFolder temporary;
  const Path folder = temporary.path / "data";
  std::uint64_t failed = 0;
  for (std::uint64_t seed = options.first_seed; seed < options.first_seed + series.seeds; ++seed) {
    const std::string title = series.name + ", seed " + std::to_string(seed);
    crash_notice = title + " crashed\n";
    Verdict verdict = series.run(seed, folder, options.tracing);
    for (const auto& [what, count] : verdict.tally) series.tally[what] += count;
    if (series.is_exact && !verdict.violation && seed % seeds_between_replays == 0 &&
        series.run(seed, folder, false).fingerprint != verdict.fingerprint) {
      verdict.violation = "a seed reproduces its run: the second differs";
    }
    if (!verdict.violation) continue;
    ++failed;
    std::cout << title << " breaks: " << *verdict.violation << '\n';
  }
  if (failed > 0 && !options.tracing) {
    std::cout << "To see every step of one, use " << series.trace_flag << " SEED\n";
  }
  if (options.prints_tally) {
    for (const auto& [what, count] : series.tally) std::cout << count << '\t' << what << '\n';
  }
  std::cout << series.name << ": " << series.seeds - failed << " passed, " << failed << " failed\n";
  return failed == 0;
}

int run_seeds(const Options& options) {
  spdlog::set_level(options.tracing ? spdlog::level::debug : spdlog::level::off);
  std::cout << std::unitbuf;
  for (const int number : {SIGABRT, SIGSEGV}) std::signal(number, name_seed_and_die);
  // Output and secrets are real files, and syncing them costs nothing in memory.
  if (access("/dev/shm", W_OK) == 0) setenv("TMPDIR", "/dev/shm", 1);

  Series single{"one host", "--trace", simulate, options.seeds};
  Series cluster{"cluster", "--trace-cluster", simulate_cluster, options.cluster_seeds};
  // Packs have random names, whose order can move the call that a fault strikes.
  Series store{"store", "--trace-store", simulate_store, options.store_seeds, false};
  bool is_sound = passes(single, options);
  if (single.seeds >= usual_seeds) {
    for (const char* what : {"the agent repeats a result", "only a retry has an unknown outcome",
                             "repeated input is skipped", "late output is followed"}) {
      if (single.tally.contains(what)) continue;
      std::cout << "no run on one host came to this: " << what << '\n';
      is_sound = false;
    }
  }
  is_sound = passes(store, options) && is_sound;
  is_sound = passes(cluster, options) && is_sound;
  if (cluster.seeds >= usual_cluster_seeds) {
    for (const std::string& what : missing_from_cluster_runs(cluster.tally)) {
      std::cout << "no run of the cluster came to this: " << what << '\n';
      is_sound = false;
    }
  }
  return is_sound ? 0 : 1;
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
