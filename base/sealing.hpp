#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace airlock {

/// Encrypts with AES-256-GCM under the 32 bytes of `key`, and returns base64. `context` is not
/// stored, and unseal() needs the same one.
std::string seal(std::string_view key, std::string_view context, std::string_view plain);

/// Empty if the key or the context is another, or if `sealed` has been changed.
std::optional<std::string> unseal(std::string_view key, std::string_view context,
                                  std::string_view sealed);

/// The same without base64: the nonce, the tag and the encrypted bytes.
std::string seal_bytes(std::string_view key, std::string_view context, std::string_view plain);
std::optional<std::string> unseal_bytes(std::string_view key, std::string_view context,
                                        std::string_view sealed);

}  // namespace airlock
