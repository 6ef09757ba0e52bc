#include "images/build/words.hpp"

namespace airlock {
namespace {

constexpr std::size_t word_bytes_max = 128 * 1024;
constexpr int nesting_max = 16;

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

class Expansion {
 public:
  Expansion(std::string_view word, const Variables& variables)
      : rest_(word), variables_(variables) {}

  /// Reads up to and including `closer`, or to the end if that is NUL.
  // NOLINTNEXTLINE(misc-no-recursion): nesting_max bounds it.
  std::string until(char closer, int depth) {
    if (depth > nesting_max) refuse("variables are nested too deeply");
    std::string text;
    while (!rest_.empty()) {
      const char letter = take();
      if (letter == closer) return text;
      if (letter == '\\' && skip('$')) {
        text += '$';
      } else if (letter == '$') {
        text += variable(depth);
      } else {
        text += letter;
      }
      if (text.size() > word_bytes_max) refuse("a value is longer than 128 KiB");
    }
    if (closer != '\0') refuse(std::string("a closing ") + closer + " is missing");
    return text;
  }

 private:
  [[noreturn]] static void refuse(const std::string& fault) {
    throw Failure(Errc::invalid_request, fault);
  }

  char take() {
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  bool skip(char letter) { return rest_.starts_with(letter) && take() == letter; }

  // NOLINTNEXTLINE(misc-no-recursion)
  std::string variable(int depth) {
    const bool braced = skip('{');
    std::string name;
    while (!rest_.empty() && is_name_letter(rest_.front())) name += take();
    if (name.empty() && !braced) return "$";
    const auto found = variables_.find(name);
    const std::string_view value =
        found == variables_.end() || is_discarding_ ? std::string_view() : found->second;
    if (!braced || (!name.empty() && skip('}'))) return std::string(value);

    const bool is_set = skip(':') ? !value.empty() : found != variables_.end();
    const bool falls_back = skip('-');
    if (name.empty() || (!falls_back && !skip('+'))) {
      refuse("only ${NAME}, ${NAME:-word} and ${NAME:+word} are supported");
    }
    const bool takes_word = falls_back != is_set;
    const bool was_discarding = std::exchange(is_discarding_, is_discarding_ || !takes_word);
    std::string word = until('}', depth + 1);
    is_discarding_ = was_discarding;
    if (takes_word) return word;
    return std::string(falls_back ? value : std::string_view());
  }

  std::string_view rest_;
  const Variables& variables_;
  bool is_discarding_ = false;  ///< Inside an unused `${…}` branch, where values are not copied.
};

}  // namespace

std::string expand_variables(std::string_view text, const Variables& variables) {
  return Expansion(text, variables).until('\0', 0);
}

std::string quote_word(std::string_view text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return word + '\'';
}

}  // namespace airlock
