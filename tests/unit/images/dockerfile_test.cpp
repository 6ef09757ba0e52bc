#include "images/build/dockerfile.hpp"

#include <catch2/catch.hpp>

#include "cli/commands/templates/build_context.hpp"
#include "images/build/words.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

Json words_of(const std::string& text) {
  Json steps = Json::array();
  for (const BuildStep& step : plan_dockerfile({text, "context"}).steps) {
    steps.push_back({step.kind, step.words});
  }
  return steps;
}

TEST_CASE("a word expands as it does in a Dockerfile") {
  const Variables variables{{"A", "one two"}, {"EMPTY", ""}};
  const auto [word, expected] = GENERATE(table<std::string, std::string>({
      {"$A/${A}x$NONE", "one two/one twox"},
      {R"('$A' "$A" \$A)", "$A one two $A"},
      {R"("a\"b\n")", R"(a"b\n)"},
      {"${EMPTY:-x}${EMPTY-y}${NONE-$A}", "xone two"},
      {"${A:+x}${EMPTY:+y}${EMPTY+z}", "xz"},
      {"${NONE:+$A}${A:-${A:+$A}x}${NONE:-${A:+$A}}", "one twoone two"},
      {"5$ $", "5$ $"},
  }));
  CHECK(expand_word(word, variables) == expected);
  CHECK(expand_word(quote_word(word), variables) == word);
}

TEST_CASE("a Dockerfile means the same however it is typed") {
  const std::string text = GENERATE(
      "\xEF\xBB\xBF"
      "FROM x\r\nENV A=1 B=2\r\nRUN a b\r\n",
      "FROM x\rENV A=1 B=2\rRUN a b\r", "  from\tx as y\n\n env  A=1\tB=2  \nRun a b",
      "# syntax=x\nFROM x\nENV A=1 \\ \n# between\n\n  B=2\nRUN a \\\nb\n");
  CHECK(words_of(text) == words_of("FROM x\nENV A=1 B=2\nRUN a b\n"));
  CHECK(words_of(text).size() == 2);
}

TEST_CASE("a fault in a Dockerfile is named with its line") {
  const auto [text, complaint] = GENERATE(table<std::string, std::string>({
      {"RUN a", "line 1: FROM must come first"},
      {"# only this", "has no FROM"},
      {"FROM a\nFROM b", "line 2: a second FROM"},
      {"FROM a\nRUN a \\\n b\nhealthcheck x", "line 4: the instruction HEALTHCHECK"},
      {"FROM a\nCOPY --from=b c d", "line 2: COPY --from is not supported"},
      {"FROM a\nRUN --mount=type=cache x", "line 2: RUN --mount is not supported"},
      {"FROM a\nRUN <<EOF\nx\nEOF", "line 2: a here-document"},
      {"FROM a\nADD https://example.test/a b", "line 2: ADD from a URL"},
      {"FROM a\nENV A=\"open", "line 2: a closing \" is missing"},
      {"FROM a\nENV A=${B%c}", "line 2: only ${NAME}"},
      {"# escape=`\nFROM a", "line 1: the escape directive"},
  }));
  CHECK_THROWS_WITH(words_of(text), Catch::Contains(complaint));
}

TEST_CASE(".dockerignore excludes what its last matching pattern says") {
  const cli::IgnoreRules rules("# a\n/build/\n*.md\n!README.md\n**/cache\ndocs/**/*.tmp\nout/**");
  for (const char* name : {"build/a", "a.md", "cache", "a/b/cache/c", "docs/a.tmp", "out/a"}) {
    CHECK(rules.excludes(name));
  }
  for (const char* name : {"a/build", "a/a.md", "README.md", "a.tmp", "# a", "out"}) {
    CHECK_FALSE(rules.excludes(name));
  }
}

TEST_CASE("copies of one large value are refused before they are all made") {
  const std::string large(100'000, 'x');
  std::string copies;
  std::string repeats = "FROM a\nARG";
  for (int number = 0; number < 5000; ++number) {
    copies += "ARG B" + std::to_string(number) + "=$A\n";
    repeats += " A";
  }
  const std::string start = "ARG A=" + large + '\n';
  CHECK_THROWS_WITH(words_of(start + copies), Catch::Contains("line 11: the ARGs' values"));
  CHECK_THROWS_WITH(words_of(start + repeats), Catch::Contains("line 3: the ARGs' values"));
  CHECK_THROWS_WITH(expand_words(std::vector<std::string>(5000, "$A"), {{"A", large}}),
                    Catch::Contains("1 MiB"));
}

TEST_CASE(".dockerignore applies however it was saved, or is refused") {
  using namespace std::string_literals;
  for (const char* text :
       {"# a\rlog\r.env\r", "\xEF\xBB\xBF.env\r\n", "a\n\xEF\xBB\xBF.env", "# \xE9\n.env"}) {
    CHECK(cli::IgnoreRules(text).excludes(".env"));
  }
  CHECK(cli::IgnoreRules("\\[a").excludes("[a"));
  CHECK_THROWS_WITH(cli::IgnoreRules("\xFF\xFE.\0e\0"s), Catch::Contains("UTF-16"));
  CHECK_THROWS_WITH(cli::IgnoreRules("a\r\ncl\xE9s"), "line 2 is not UTF-8");
  CHECK_THROWS_WITH(cli::IgnoreRules("secrets\\key"), Catch::Contains("backslash"));
  CHECK_THROWS_WITH(cli::IgnoreRules("[ab"), Catch::Contains("no ]"));
}

TEST_CASE("a Dockerfile's own ignore file takes the place of the context's") {
  const TemporaryFolder folder;
  const auto rules = [&] {
    return cli::read_ignore_rules(folder.path, folder.path / "Dockerfile");
  };
  CHECK_FALSE(rules().excludes("common"));
  replace_file(folder.path / ".dockerignore", "common");
  CHECK(rules().excludes("common"));
  const Path own = folder.path / "Dockerfile.dockerignore";
  std::filesystem::create_symlink("target", own);
  CHECK_THROWS_WITH(rules(), Catch::Contains("Dockerfile.dockerignore: it is a link to nothing"));
  replace_file(folder.path / "target", "own");
  CHECK(rules().excludes("own"));
  CHECK_FALSE(rules().excludes("common"));
}

}  // namespace
}  // namespace airlock::testing
