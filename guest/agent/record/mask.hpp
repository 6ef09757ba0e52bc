#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace airlock::guest {

/// Hides the values of variables in the record. A value can outlive its command, as in a kept shell
/// or a daemon, so it is hidden for good. The agent must not keep it, so this has only digests.
class Mask {
 public:
  /// Too short to tell from other text, and so hidden only as words of their own command. By name.
  using ShortValues = std::map<std::string, std::string>;

  /// Puts a short value into `of_command` instead. Returns whether it hides more than before.
  bool add(const std::string& name, std::string_view value, ShortValues& of_command);

  /// Puts `${NAME}` in place of each value.
  [[nodiscard]] std::string apply(std::string_view text, const ShortValues& of_command) const;
  /// How much of `text` can be masked without knowing what follows it.
  [[nodiscard]] std::size_t settled_bytes(std::string_view text) const;

 private:
  using Digest = std::array<std::uint8_t, 32>;
  struct Known {
    std::string name;
    std::size_t bytes = 0;
    Digest digest{};
    std::uint64_t last_given = 0;
  };

  bool remember(const std::string& name, std::string_view value);
  [[nodiscard]] const Known* longest_at(std::string_view text) const;

  std::multimap<std::uint16_t, Known> known_;  ///< By a hash of the first bytes.
  std::vector<bool> has_key_ = std::vector<bool>(UINT16_MAX + 1);
  std::uint64_t given_ = 0;
};

}  // namespace airlock::guest
