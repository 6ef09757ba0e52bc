// What users write for a build. Bad input may only ever be refused with a Failure.

#include <cassert>

#include "cli/build_context.hpp"
#include "images/dockerfile.hpp"
#include "images/words.hpp"

namespace airlock::fuzzing {
namespace {

void as_dockerfile(const std::string& text) {
  plan_dockerfile({text, "context", {{"A", "it's"}}});
  plan_dockerfile({"FROM a\n" + text, "context"});
}

void as_words(const std::string& text) {
  const Variables variables{{"A", "one two"}, {"EMPTY", ""}};
  if (text.find('\0') == std::string::npos)
    assert(expand_word(quote_word(text), variables) == text);
  expand_words(split_words(text), variables);
}

void as_ignore_file(const std::string& text) {
  std::ignore = cli::IgnoreRules(text).excludes("a/b/c.d");
}

}  // namespace
}  // namespace airlock::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace airlock::fuzzing;
  const std::string text(data, data + size);
  for (const auto read : {as_dockerfile, as_words, as_ignore_file}) {
    try {
      read(text);
    } catch (const airlock::Failure&) {
      continue;
    }
  }
  return 0;
}
