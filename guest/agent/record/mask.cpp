#include "guest/agent/record/mask.hpp"

#include <sha2.h>

#include <algorithm>
#include <cctype>
#include <cstring>

namespace airlock::guest {
namespace {

constexpr std::size_t short_bytes_min = 4;
constexpr std::size_t distinct_bytes_min = sizeof(std::uint64_t);
constexpr std::size_t known_values_max = 4096;
constexpr std::size_t unsettled_word_bytes_max = 256;
constexpr std::string_view separators(" \t\r\n\0", 5);

/// `text` has at least `distinct_bytes_min`.
std::uint16_t key_of_start(std::string_view text) {
  std::uint64_t start = 0;
  std::memcpy(&start, text.data(), sizeof start);
  return start * 0x9e3779b97f4a7c15 >> 48;
}

auto digest_of_value(std::string_view value) {
  SHA2_CTX hash;
  SHA256Init(&hash);
  SHA256Update(&hash, reinterpret_cast<const std::uint8_t*>(value.data()), value.size());
  std::array<std::uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256Final(digest.data(), &hash);
  return digest;
}

bool is_word_at(std::string_view text, std::size_t start, std::string_view word) {
  const auto is_in_word = [&](std::size_t place) {
    return place < text.size() && std::isalnum(static_cast<unsigned char>(text[place])) != 0;
  };
  return text.substr(start).starts_with(word) && !is_in_word(start - 1) &&
         !is_in_word(start + word.size());
}

}  // namespace

bool Mask::add(const std::string& name, std::string_view value, ShortValues& of_command) {
  if (value.size() >= short_bytes_min && value.size() < distinct_bytes_min)
    of_command[name] = value;
  bool is_new = remember(name, value);
  // A shell splits a value that is not quoted, so its words count too.
  for (std::size_t start = 0; start < value.size();) {
    const std::size_t end = std::min(value.find_first_of(separators, start), value.size());
    if (end - start < value.size()) is_new |= remember(name, value.substr(start, end - start));
    start = end + 1;
  }
  return is_new;
}

bool Mask::remember(const std::string& name, std::string_view value) {
  if (value.size() < distinct_bytes_min) return false;
  const std::uint16_t key = key_of_start(value);
  const Known known{name, value.size(), digest_of_value(value), ++given_};
  for (auto [place, end] = known_.equal_range(key); place != end; ++place) {
    if (place->second.digest != known.digest) continue;
    place->second = known;
    return false;
  }
  known_.emplace(key, known);
  has_key_[key] = true;
  if (known_.size() >= 2 * known_values_max) {
    std::erase_if(known_, [&](const auto& each) {
      return each.second.last_given + known_values_max <= given_;
    });
  }
  return true;
}

const Mask::Known* Mask::longest_at(std::string_view text) const {
  if (text.size() < distinct_bytes_min || !has_key_[key_of_start(text)]) return nullptr;
  const Known* longest = nullptr;
  for (auto [place, end] = known_.equal_range(key_of_start(text)); place != end; ++place) {
    const Known& known = place->second;
    if (known.bytes > text.size() || (longest != nullptr && known.bytes <= longest->bytes))
      continue;
    if (digest_of_value(text.substr(0, known.bytes)) == known.digest) longest = &known;
  }
  return longest;
}

std::string Mask::apply(std::string_view text, const ShortValues& of_command) const {
  if (known_.empty() && of_command.empty()) return std::string(text);
  std::string masked;
  std::size_t hidden_until = 0;
  const auto hide = [&](const std::string& name, std::size_t end) {
    if (end > hidden_until) masked += "${" + name + '}';
    hidden_until = std::max(hidden_until, end);
  };
  // Also within a value, since another may begin there and reach further.
  for (std::size_t place = 0; place < text.size(); ++place) {
    if (const Known* known = longest_at(text.substr(place)))
      hide(known->name, place + known->bytes);
    for (const auto& [name, value] : of_command) {
      if (is_word_at(text, place, value)) hide(name, place + value.size());
    }
    if (place >= hidden_until) masked += text[place];
  }
  return masked;
}

// The last word may be the start of a value, or of a URL with a password.
std::size_t Mask::settled_bytes(std::string_view text) const {
  std::size_t end = std::max(text.find_last_of(separators) + 1,
                             text.size() - std::min(text.size(), unsettled_word_bytes_max));
  for (std::size_t start = end; start-- > 0;) {
    const std::string_view rest = text.substr(start);
    if (rest.size() < distinct_bytes_min || !has_key_[key_of_start(rest)]) continue;
    for (auto [place, last] = known_.equal_range(key_of_start(rest)); place != last; ++place) {
      if (start + place->second.bytes > end) end = start;
    }
  }
  return end;
}

}  // namespace airlock::guest
