#include "base/signature.hpp"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <memory>

#include "base/error.hpp"

namespace airlock::ed25519 {
namespace {

using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;
using Buffer = std::unique_ptr<BIO, decltype(&BIO_free)>;

const unsigned char* readable(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* writable(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

void require(bool succeeded) {
  if (!succeeded) throw Failure(Errc::internal, "an Ed25519 call of OpenSSL's failed");
}

Key key_from(decltype(&EVP_PKEY_new_raw_public_key) make, std::string_view bytes) {
  Key key(make(EVP_PKEY_ED25519, nullptr, readable(bytes), bytes.size()), EVP_PKEY_free);
  require(key != nullptr);
  return key;
}

std::string public_bytes_of(const Key& key) {
  std::string bytes(key_bytes, 0);
  std::size_t size = bytes.size();
  require(EVP_PKEY_get_raw_public_key(key.get(), writable(bytes), &size) == 1);
  return bytes;
}

}  // namespace

std::string public_key_of(std::string_view private_key) {
  return public_bytes_of(key_from(EVP_PKEY_new_raw_private_key, private_key));
}

std::string sign(std::string_view private_key, std::string_view message) {
  const Key key = key_from(EVP_PKEY_new_raw_private_key, private_key);
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string signature(signature_bytes, 0);
  std::size_t size = signature.size();
  require(context && EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
          EVP_DigestSign(context.get(), writable(signature), &size, readable(message),
                         message.size()) == 1);
  return signature;
}

bool verifies(std::string_view public_key, std::string_view message, std::string_view signature) {
  const Key key = key_from(EVP_PKEY_new_raw_public_key, public_key);
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  require(context &&
          EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1);
  const int outcome = EVP_DigestVerify(context.get(), readable(signature), signature.size(),
                                       readable(message), message.size());
  ERR_clear_error();
  return outcome == 1;
}

std::string to_pem(std::string_view public_key) {
  const Key key = key_from(EVP_PKEY_new_raw_public_key, public_key);
  const Buffer buffer(BIO_new(BIO_s_mem()), BIO_free);
  require(buffer && PEM_write_bio_PUBKEY(buffer.get(), key.get()) == 1);
  char* text = nullptr;
  const long size = BIO_get_mem_data(buffer.get(), &text);
  return {text, static_cast<std::size_t>(size)};
}

std::optional<std::string> from_pem(std::string_view text) {
  const Buffer buffer(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  require(buffer != nullptr);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  const Key key(PEM_read_bio_PUBKEY(buffer.get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  ERR_clear_error();
  if (!key || EVP_PKEY_get_id(key.get()) != EVP_PKEY_ED25519) return std::nullopt;
  return public_bytes_of(key);
}

}  // namespace airlock::ed25519
