#include "base/suggestion.hpp"

#include "tests/support/catch.hpp"

namespace airlock::testing {
namespace {

TEST_CASE("a misspelling suggests the closest name, and anything else suggests nothing") {
  const std::vector<std::string> names{"ls", "log", "logs", "build", "code-interpreter-v1"};
  const std::vector<std::pair<std::string, std::string>> rows{
      {"biuld", "build"},
      {"buld", "build"},
      {"builds", "build"},
      {"BUILD", "build"},
      {"lgos", "logs"},
      {"lg", "ls"},
      {"code-interpreter", "code-interpreter-v1"},
      {"build", ""},
      {"absent", ""},
      {"", ""},
      {std::string(100'000, 'l'), ""}};
  for (const auto& [typed, meant] : rows) {
    CAPTURE(typed.substr(0, 20));
    CHECK(closest_name(typed, names).value_or("") == meant);
  }
}

}  // namespace
}  // namespace airlock::testing
