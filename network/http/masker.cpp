#include "network/http/masker.hpp"

#include <fmt/core.h>
#include <boost/algorithm/string/replace.hpp>

#include "base/json.hpp"

namespace airlock::net {
namespace {

bool is_one_of(char letter, std::string_view others) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
         others.find(letter) != std::string_view::npos;
}

bool is_usual_in_keys(char letter) { return is_one_of(letter, "-._~+/=%\\"); }

}  // namespace

void SecretTexts::add(const std::string& text) {
  if (text.empty() || std::ranges::count(texts_, text) > 0) return;
  add_form(text);
  if (std::ranges::all_of(text, [](char letter) { return is_one_of(letter, "-._~"); })) return;
  const std::string quoted = to_text(text);
  const std::string in_json = quoted.substr(1, quoted.size() - 2);
  add_form(in_json);
  add_form(boost::replace_all_copy(in_json, "/", "\\/"));
  std::string in_url;
  for (const char letter : text) {
    in_url += is_one_of(letter, "-._~")
                  ? std::string(1, letter)
                  : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  add_form(std::move(in_url));
}

void SecretTexts::add_form(std::string form) {
  if (std::ranges::count(texts_, form) > 0) return;
  has_punctuation_ |= !std::ranges::all_of(form, is_usual_in_keys);
  const auto shorter = std::ranges::find_if(
      texts_, [&](const std::string& text) { return text.size() < form.size(); });
  texts_.insert(shorter, std::move(form));
}

bool SecretTexts::may_contain(char letter) const {
  return has_punctuation_ ? static_cast<unsigned char>(letter) >= ' ' : is_usual_in_keys(letter);
}

bool SecretTexts::mask(std::string& bytes) const {
  bool has_found = false;
  char* const end = bytes.data() + bytes.size();
  for (const std::string& text : texts_) {
    for (char* rest = bytes.data();
         void* found = memmem(rest, end - rest, text.data(), text.size());) {
      rest = std::fill_n(static_cast<char*>(found), text.size(), '*');
      has_found = true;
    }
  }
  return has_found;
}

std::string_view Masker::pass(std::string_view bytes) {
  if (secrets_.empty()) return bytes;
  const std::size_t overlap = secrets_.longest() - 1;
  window_.erase(0, window_.size() - std::min(window_.size(), overlap));
  const std::size_t start = window_.size() - held_;
  window_ += bytes;
  has_masked_ |= secrets_.mask(window_);
  const std::size_t most = std::min(overlap, window_.size() - start);
  for (held_ = 0; held_ < most && secrets_.may_contain(window_[window_.size() - 1 - held_]);)
    ++held_;
  return std::string_view(window_).substr(start, window_.size() - start - held_);
}

std::string_view Masker::release() {
  return std::string_view(window_).substr(window_.size() - std::exchange(held_, 0));
}

}  // namespace airlock::net
