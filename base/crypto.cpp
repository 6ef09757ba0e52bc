#include "base/crypto.hpp"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <boost/algorithm/hex.hpp>

#include "base/error.hpp"

namespace airlock {
namespace {

const unsigned char* input_bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* output_bytes(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

void require_openssl(bool succeeded) {
  if (!succeeded) throw Failure(Errc::internal, "an OpenSSL call failed");
}

// Looked up once: OpenSSL 3 otherwise searches its providers for every digest.
const EVP_MD* sha256_algorithm() {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  return algorithm;
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require_openssl(context_ && EVP_DigestInit_ex(context_.get(), sha256_algorithm(), nullptr) == 1);
}

Sha256& Sha256::update(std::string_view bytes) {
  require_openssl(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
  return *this;
}

std::string Sha256::digest() const {
  const Sha256 copy;
  std::string digest(sha256_bytes, 0);
  require_openssl(EVP_MD_CTX_copy_ex(copy.context_.get(), context_.get()) == 1 &&
                  EVP_DigestFinal_ex(copy.context_.get(), output_bytes(digest), nullptr) == 1);
  return digest;
}

std::string sha256(std::string_view bytes) {
  std::string digest(sha256_bytes, 0);
  thread_local const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                                EVP_MD_CTX_free);
  require_openssl(context && EVP_DigestInit_ex(context.get(), sha256_algorithm(), nullptr) == 1 &&
                  EVP_DigestUpdate(context.get(), bytes.data(), bytes.size()) == 1 &&
                  EVP_DigestFinal_ex(context.get(), output_bytes(digest), nullptr) == 1);
  return digest;
}

std::string md5(std::string_view bytes) {
  std::string digest(16, 0);
  // The query admits it on a host that is in FIPS mode.
  require_openssl(EVP_Q_digest(nullptr, "MD5", "-fips", bytes.data(), bytes.size(),
                               output_bytes(digest), nullptr) == 1);
  return digest;
}

std::string hmac_sha256(std::string_view key, std::string_view message) {
  std::string code(sha256_bytes, 0);
  // One context per thread: setting it up takes longer than signing a short message.
  thread_local const auto context = [] {
    const std::unique_ptr<EVP_MAC, void (*)(EVP_MAC*)> algorithm(
        EVP_MAC_fetch(nullptr, "HMAC", nullptr), EVP_MAC_free);
    std::unique_ptr<EVP_MAC_CTX, void (*)(EVP_MAC_CTX*)> made(EVP_MAC_CTX_new(algorithm.get()),
                                                              EVP_MAC_CTX_free);
    std::string digest = "SHA256";
    const std::array choices{OSSL_PARAM_construct_utf8_string("digest", digest.data(), 0),
                             OSSL_PARAM_construct_end()};
    require_openssl(made && EVP_MAC_CTX_set_params(made.get(), choices.data()) == 1);
    return made;
  }();
  // OpenSSL takes a null key to mean "reuse the previous key", so an empty one is passed as "".
  require_openssl(
      EVP_MAC_init(context.get(), input_bytes(key.empty() ? "" : key), key.size(), nullptr) == 1 &&
      EVP_MAC_update(context.get(), input_bytes(message), message.size()) == 1 &&
      EVP_MAC_final(context.get(), output_bytes(code), nullptr, code.size()) == 1);
  return code;
}

// The kernel's generator takes less time than OpenSSL's, which is seldom in the CPU's caches.
std::string random_bytes(std::size_t count) {
  constexpr std::size_t draw_bytes_max = 256;
  std::string bytes(count, 0);
  for (std::size_t start = 0; start < count; start += draw_bytes_max) {
    if (getentropy(&bytes[start], std::min(count - start, draw_bytes_max)) != 0)
      throw Failure(Errc::internal, "the kernel gives no random bytes");
  }
  return bytes;
}

bool equal_in_constant_time(std::string_view left, std::string_view right) {
  return left.size() == right.size() && CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

std::string to_hex(std::string_view bytes) {
  std::string text(2 * bytes.size(), 0);
  boost::algorithm::hex_lower(bytes, text.begin());
  return text;
}

std::optional<std::string> from_hex(std::string_view text) {
  std::string bytes;
  try {
    boost::algorithm::unhex(text, std::back_inserter(bytes));
  } catch (const boost::algorithm::hex_decode_error&) {
    return std::nullopt;
  }
  return bytes;
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, 0);
  EVP_EncodeBlock(output_bytes(text), input_bytes(bytes), static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  if (text.size() % 4 != 0) return std::nullopt;
  // OpenSSL decodes '=' as zero bits wherever it stands, and skips white space at either end.
  const std::size_t padding = text.size() - std::min(text.find('='), text.size());
  if (padding > 2 || (padding == 2 && text.back() != '=')) return std::nullopt;
  std::string bytes(text.size() / 4 * 3, 0);
  const int decoded =
      EVP_DecodeBlock(output_bytes(bytes), input_bytes(text), static_cast<int>(text.size()));
  if (decoded != static_cast<int>(bytes.size())) return std::nullopt;
  bytes.resize(bytes.size() - padding);
  return bytes;
}

}  // namespace airlock
