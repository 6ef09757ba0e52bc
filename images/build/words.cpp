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
    const bool quoted = closer == '"';
    std::string text;
    while (!rest_.empty()) {
      const char letter = take();
      if (letter == closer) return text;
      if (letter == '\\' && !rest_.empty()) {
        if (quoted && std::string_view("\"$\\").find(rest_.front()) == std::string_view::npos) {
          text += letter;
        }
        text += take();
      } else if (letter == '\'' && !quoted) {
        text += single_quoted();
      } else if (letter == '"') {
        text += until('"', depth + 1);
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

  std::string single_quoted() {
    std::string text;
    while (!skip('\'')) {
      if (rest_.empty()) refuse("a closing ' is missing");
      text += take();
    }
    return text;
  }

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

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words(1);
  char quote = '\0';
  int braces = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if ((letter == ' ' || letter == '\t') && quote == '\0' && braces == 0) {
      if (!words.back().empty()) words.emplace_back();
      continue;
    }
    words.back() += letter;
    if (letter == '\\' && quote != '\'' && at + 1 < text.size()) {
      words.back() += text[++at];
    } else if (quote != '\0') {
      if (letter == quote) quote = '\0';
    } else if (letter == '"' || letter == '\'') {
      quote = letter;
    } else if (words.back().ends_with("${")) {
      ++braces;
    } else if (letter == '}' && braces > 0) {
      --braces;
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

std::string expand_word(std::string_view word, const Variables& variables) {
  return Expansion(word, variables).until('\0', 0);
}

std::vector<std::string> expand_words(std::vector<std::string> words, const Variables& variables) {
  std::size_t bytes = 0;
  for (std::string& word : words) {
    word = expand_word(word, variables);
    bytes += word.size();
    if (bytes > expanded_bytes_max) {
      throw Failure(Errc::invalid_request, "the step's words come to more than 1 MiB");
    }
  }
  return words;
}

std::string quote_word(std::string_view text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return word + '\'';
}

}  // namespace airlock
