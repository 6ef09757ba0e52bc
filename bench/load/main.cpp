// Runs whole lives of sandboxes against a server on this host, and prints the figures as JSON.

#include <sys/resource.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fstream>
#include <iostream>

#include "bench/load/lives.hpp"

namespace airlock::bench {
namespace {

std::string required_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value != nullptr && *value != '\0') return value;
  throw std::invalid_argument(name + " is not set; `airlock env --data-dir DIR` prints it");
}

asio::ip::tcp::endpoint loopback_endpoint(std::string_view url) {
  constexpr std::string_view start = "http://127.0.0.1:";
  std::uint16_t port = 0;
  if (url.ends_with('/')) url.remove_suffix(1);
  if (!url.starts_with(start) ||
      !CLI::detail::lexical_cast(std::string(url.substr(start.size())), port)) {
    throw std::invalid_argument("SPACE_API_URL must be http://127.0.0.1:PORT");
  }
  return {asio::ip::address_v4::loopback(), port};
}

void allow_descriptors_for(std::size_t clients) {
  constexpr std::size_t others = 16;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  if (limit.rlim_max < clients + others || setrlimit(RLIMIT_NOFILE, &limit) != 0) {
    throw std::invalid_argument("so many clients need a higher `ulimit -Hn`");
  }
}

int run_load(int argc, char** argv) {
  LoadPlan plan;
  std::string accepted_path;
  CLI::App app(
      "Creates sandboxes at SPACE_API_URL with SPACE_API_TOKEN, runs a command in each, and "
      "deletes them.");
  app.add_option("--clients", plan.clients, "How many connections, each with one life at a time")
      ->check(CLI::Range(1, 50000))
      ->capture_default_str();
  app.add_option("--seconds", plan.seconds, "For how long lives begin")
      ->check(CLI::Range(0.01, 3600.0))
      ->capture_default_str();
  app.add_option("--count", plan.count, "How many begin at most")->check(CLI::PositiveNumber);
  app.add_option("--rate", plan.rate,
                 "Begin this many a second on the clients that are free; a refused create is "
                 "not sent again")
      ->check(CLI::Range(0.01, 1e7));
  app.add_flag("--suspend", plan.suspends, "Only create and suspend, to fill the store");
  app.add_option("--sandbox", plan.sandbox, "Only run commands, all in this sandbox");
  app.add_option("--accepted", accepted_path, "A file for the id of each accepted create");
  CLI11_PARSE(app, argc, argv);
  plan.server = loopback_endpoint(required_variable("SPACE_API_URL"));
  plan.token = required_variable("SPACE_API_TOKEN");
  allow_descriptors_for(plan.clients);

  const LoadOutcome outcome = run_lives(plan);
  std::cout << to_text(outcome.figures) << '\n';
  if (accepted_path.empty()) return 0;
  std::ofstream accepted(accepted_path);
  for (const std::string& sandbox : outcome.accepted) accepted << sandbox << '\n';
  if (!accepted.flush()) throw std::runtime_error("cannot write " + accepted_path);
  return 0;
}

}  // namespace
}  // namespace airlock::bench

int main(int argc, char** argv) try {
  return airlock::bench::run_load(argc, argv);
} catch (const std::exception& exception) {
  std::cerr << exception.what() << '\n';
  return 1;
}
