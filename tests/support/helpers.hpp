#pragma once

#include <cstdlib>
#include <random>

#include "base/files.hpp"
#include "events/event.hpp"

namespace airlock::testing {

inline constexpr Instant some_time{Duration(1'700'000'000'000)};

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = std::filesystem::temp_directory_path() / "airlock-unit-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw_system_failure("make a temporary folder");
    path = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    remove_all(path, ignored);
  }

  Path path;
};

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  /// From 0 to `count` - 1.
  std::size_t below(std::size_t count) { return engine_() % count; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  std::string bytes(std::size_t count) {
    std::string made(count, 0);
    for (char& byte : made) byte = static_cast<char>(engine_());
    return made;
  }

 private:
  std::mt19937_64 engine_;
};

/// The name of the code that `work` throws, or "none".
template <class Work>
std::string refusal_of(Work work) {
  const Result<Done> result = attempt([&] {
    static_cast<void>(work());
    return Done{};
  });
  return result.error() != nullptr ? name_of(result.error()->code) : "none";
}

template <class State>
Event event_of(std::string stream, std::uint64_t sequence, std::string sandbox,
               const typename State::Fact& fact, Instant time = some_time) {
  Event event{std::move(stream), sequence, std::move(sandbox), time, {"tester", "req_1"}};
  encode_fact(fact, event);
  return event;
}

/// The types of some facts, with spaces between.
template <class Fact>
std::string types_of(const std::vector<Fact>& facts) {
  std::string types;
  for (const Fact& fact : facts) {
    const std::string_view type = std::visit([](const auto& one) { return one.type; }, fact);
    types.append(types.empty() ? "" : " ").append(type.substr(type.find('.') + 1));
  }
  return types;
}

}  // namespace airlock::testing
