#pragma once

#include <optional>
#include <string>
#include <string_view>

/// Ed25519, as in RFC 8032. Keys and signatures are raw bytes; any 32 bytes are a private key.
namespace airlock::ed25519 {

inline constexpr std::size_t key_bytes = 32;
inline constexpr std::size_t signature_bytes = 64;

std::string public_key_of(std::string_view private_key);
std::string sign(std::string_view private_key, std::string_view message);
bool verifies(std::string_view public_key, std::string_view message, std::string_view signature);

std::string to_pem(std::string_view public_key);
/// Returns the raw key, or nullopt unless `text` is an Ed25519 public key in PEM.
std::optional<std::string> from_pem(std::string_view text);

}  // namespace airlock::ed25519
