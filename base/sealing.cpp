#include "base/sealing.hpp"

#include <openssl/evp.h>

#include "base/crypto.hpp"
#include "base/error.hpp"

namespace airlock {
namespace {

constexpr std::size_t gcm_nonce_bytes = 12;
constexpr std::size_t gcm_tag_bytes = 16;

/// Encrypts or decrypts `text` in place, and writes or checks `tag`.
bool run_gcm(bool encrypts, std::string_view key, std::string_view nonce, std::string_view context,
             std::string& text, std::string& tag) {
  const auto bytes = [](std::string_view of) {
    return reinterpret_cast<const unsigned char*>(of.data());
  };
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> owned(EVP_CIPHER_CTX_new(),
                                                                         EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* cipher = owned.get();
  const auto pass_tag = [&](int how) {
    return EVP_CIPHER_CTX_ctrl(cipher, how, gcm_tag_bytes, tag.data()) == 1;
  };
  auto* out = reinterpret_cast<unsigned char*>(text.data());
  int count = 0;
  return cipher != nullptr && key.size() == sha256_bytes &&
         EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), nullptr, bytes(key), bytes(nonce),
                           encrypts ? 1 : 0) == 1 &&
         EVP_CipherUpdate(cipher, nullptr, &count, bytes(context),
                          static_cast<int>(context.size())) == 1 &&
         EVP_CipherUpdate(cipher, out, &count, out, static_cast<int>(text.size())) == 1 &&
         (encrypts || pass_tag(EVP_CTRL_GCM_SET_TAG)) &&
         EVP_CipherFinal_ex(cipher, out + count, &count) == 1 &&
         (!encrypts || pass_tag(EVP_CTRL_GCM_GET_TAG));
}

}  // namespace

std::string seal_bytes(std::string_view key, std::string_view context, std::string_view plain) {
  const std::string nonce = random_bytes(gcm_nonce_bytes);
  std::string text(plain);
  std::string tag(gcm_tag_bytes, 0);
  if (!run_gcm(true, key, nonce, context, text, tag))
    throw Failure(Errc::internal, "OpenSSL cannot encrypt");
  return nonce + tag + text;
}

std::optional<std::string> unseal_bytes(std::string_view key, std::string_view context,
                                        std::string_view sealed) {
  if (sealed.size() < gcm_nonce_bytes + gcm_tag_bytes) return std::nullopt;
  std::string tag(sealed.substr(gcm_nonce_bytes, gcm_tag_bytes));
  std::string text(sealed.substr(gcm_nonce_bytes + gcm_tag_bytes));
  if (!run_gcm(false, key, sealed.substr(0, gcm_nonce_bytes), context, text, tag))
    return std::nullopt;
  return text;
}

std::string seal(std::string_view key, std::string_view context, std::string_view plain) {
  return to_base64(seal_bytes(key, context, plain));
}

std::optional<std::string> unseal(std::string_view key, std::string_view context,
                                  std::string_view sealed) {
  return unseal_bytes(key, context, from_base64(sealed).value_or(""));
}

}  // namespace airlock
