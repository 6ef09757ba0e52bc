#include "cli/commands/templates/build_context.hpp"

#include "tests/support/catch.hpp"

#include "images/build/words.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

TEST_CASE("only variables expand in a value") {
  const auto expanded = [](const char* text) {
    return expand_variables(text, {{"A", "a b"}, {"EMPTY", ""}});
  };
  CHECK(expanded(R"($A/${A}x "q" 'r' \n \$A $ $B)") == R"(a b/a bx "q" 'r' \n $A $ )");
  CHECK(expanded("${EMPTY:-${A}}|${EMPTY-x}|${A:+y}|${B+z}") == "a b||y|");
  CHECK_THROWS_WITH(expanded("${A%x}"), ContainsSubstring("only ${NAME}"));
  CHECK_THROWS_WITH(expanded("${B:-x"), ContainsSubstring("closing }"));
}

TEST_CASE("a context's key covers its names, modes and bytes, but not its times") {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const auto key = [&] { return cli::archive_folder(folder.path, cli::IgnoreRules()).key; };
  replace_file(folder.path / "a", "1");
  std::set<std::string> keys{key()};
  last_write_time(folder.path / "a", fs::file_time_type::clock::now() - std::chrono::hours(1));
  CHECK(keys.contains(key()));
  replace_file(folder.path / "a", "2");
  CHECK(keys.insert(key()).second);
  permissions(folder.path / "a", fs::perms(0755));
  CHECK(keys.insert(key()).second);
  move_path(folder.path / "a", folder.path / "b");
  CHECK(keys.insert(key()).second);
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

TEST_CASE(".dockerignore applies however it was saved, or is refused") {
  using namespace std::string_literals;
  for (const char* text :
       {"# a\rlog\r.env\r", "\xEF\xBB\xBF.env\r\n", "a\n\xEF\xBB\xBF.env", "# \xE9\n.env"}) {
    CHECK(cli::IgnoreRules(text).excludes(".env"));
  }
  CHECK(cli::IgnoreRules("\\[a").excludes("[a"));
  CHECK_THROWS_WITH(cli::IgnoreRules("\xFF\xFE.\0e\0"s), ContainsSubstring("UTF-16"));
  CHECK_THROWS_WITH(cli::IgnoreRules("a\r\ncl\xE9s"), "line 2 is not UTF-8");
  CHECK_THROWS_WITH(cli::IgnoreRules("secrets\\key"), ContainsSubstring("backslash"));
  CHECK_THROWS_WITH(cli::IgnoreRules("[ab"), ContainsSubstring("no ]"));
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
  CHECK_THROWS_WITH(rules(), ContainsSubstring("Dockerfile.dockerignore: it is a link to nothing"));
  replace_file(folder.path / "target", "own");
  CHECK(rules().excludes("own"));
  CHECK_FALSE(rules().excludes("common"));
}

}  // namespace
}  // namespace airlock::testing
