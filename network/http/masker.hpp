#pragma once

#include <string>
#include <vector>

namespace airlock::net {

/// The texts that answers must not show to a guest.
class SecretTexts {
 public:
  /// Adds it as it is, and as JSON and URLs would escape it.
  void add(const std::string& text);

  [[nodiscard]] bool empty() const { return texts_.empty(); }
  [[nodiscard]] std::size_t count() const { return texts_.size(); }
  [[nodiscard]] std::size_t longest() const { return empty() ? 0 : texts_.front().size(); }
  /// Whether the byte could be part of one. It goes by broad classes, and so tells nothing of them.
  [[nodiscard]] bool may_contain(char letter) const;
  /// Overwrites each with as many asterisks, so lengths stay right. Returns whether there was any.
  bool mask(std::string& bytes) const;

 private:
  void add_form(std::string form);

  std::vector<std::string> texts_;  ///< The longest first.
  bool has_punctuation_ = false;
};

/// Masks a stream in which a secret may straddle two pieces. Views stay valid until the next call.
class Masker {
 public:
  /// `secrets` must outlive it.
  explicit Masker(const SecretTexts& secrets) : secrets_(secrets) {}

  /// Returns what can be sent now. The last word is held back whether or not it begins like a
  /// secret: otherwise a guest could guess one letter by letter, from what is delayed.
  std::string_view pass(std::string_view bytes);
  /// Gives up what is held back. The rest of a secret that begins in it is still masked.
  std::string_view release();

  [[nodiscard]] std::size_t held_bytes() const { return held_; }
  [[nodiscard]] bool has_masked() const { return has_masked_; }

 private:
  const SecretTexts& secrets_;
  std::string window_;  ///< The last piece, after enough of the earlier ones to see a secret in.
  std::size_t held_ = 0;
  bool has_masked_ = false;
};

}  // namespace airlock::net
