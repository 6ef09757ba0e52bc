#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

/// Digests, keys and randomness are raw bytes in a std::string.
namespace airlock {

inline constexpr std::size_t sha256_bytes = 32;

class Sha256 {
 public:
  Sha256();
  Sha256& update(std::string_view bytes);
  /// Returns the digest of the bytes so far. update() may still be called afterwards.
  [[nodiscard]] std::string digest() const;

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string sha256(std::string_view bytes);
/// Only for protocols that ask for it as a checksum.
std::string md5(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view message);
std::string random_bytes(std::size_t count);
bool equal_in_constant_time(std::string_view left, std::string_view right);

std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view text);
std::string to_base64(std::string_view bytes);
/// Returns nullopt unless `text` is padded base64 in the standard alphabet.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace airlock
