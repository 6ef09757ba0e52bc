#include "network/authority.hpp"

#include <openssl/core_names.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <boost/asio/ip/address.hpp>

#include "base/crypto.hpp"
#include "base/error.hpp"
#include "network/owned.hpp"

namespace airlock {
namespace {

using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Certificate = Owned<X509, X509_free>;
using Number = Owned<BIGNUM, BN_clear_free>;

constexpr long day_seconds = 24 * 60 * 60;
constexpr std::size_t issued_certificates_max = 4096;

void require_openssl(bool succeeded) {
  if (!succeeded) throw Failure(Errc::internal, "OpenSSL cannot make a certificate");
}

const unsigned char* unsigned_bytes(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

Number number_from(std::string_view bytes) {
  return Number(BN_bin2bn(unsigned_bytes(bytes), static_cast<int>(bytes.size()), nullptr));
}

/// The P-256 key whose scalar is `seed`, which has fewer bits than the curve's order.
Key key_from(std::string_view seed) {
  const Number scalar = number_from(seed);
  const Owned<EC_GROUP, EC_GROUP_free> curve(EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1));
  const Owned<EC_POINT, EC_POINT_free> point(EC_POINT_new(curve.get()));
  require_openssl(EC_POINT_mul(curve.get(), point.get(), scalar.get(), {}, {}, {}) == 1);
  std::array<unsigned char, 65> encoded{};
  EC_POINT_point2oct(curve.get(), point.get(), POINT_CONVERSION_UNCOMPRESSED, encoded.data(),
                     encoded.size(), nullptr);
  const Owned<OSSL_PARAM_BLD, OSSL_PARAM_BLD_free> builder(OSSL_PARAM_BLD_new());
  OSSL_PARAM_BLD_push_utf8_string(builder.get(), OSSL_PKEY_PARAM_GROUP_NAME, "P-256", 0);
  OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_PRIV_KEY, scalar.get());
  OSSL_PARAM_BLD_push_octet_string(builder.get(), OSSL_PKEY_PARAM_PUB_KEY, encoded.data(),
                                   encoded.size());
  const Owned<OSSL_PARAM, OSSL_PARAM_free> parameters(OSSL_PARAM_BLD_to_param(builder.get()));
  const Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free> maker(EVP_PKEY_CTX_new_from_name({}, "EC", {}));
  EVP_PKEY* key = nullptr;
  require_openssl(EVP_PKEY_fromdata_init(maker.get()) == 1 &&
                  EVP_PKEY_fromdata(maker.get(), &key, EVP_PKEY_KEYPAIR, parameters.get()) == 1);
  return Key(key);
}

Certificate draft_certificate(const Key& key, const std::string& subject, std::string_view serial) {
  Certificate draft(X509_new());
  require_openssl(draft && X509_set_version(draft.get(), X509_VERSION_3) == 1 &&
                  X509_set_pubkey(draft.get(), key.get()) == 1);
  BN_to_ASN1_INTEGER(number_from(serial).get(), X509_get_serialNumber(draft.get()));
  X509_NAME_add_entry_by_txt(X509_get_subject_name(draft.get()), "CN", MBSTRING_ASC,
                             unsigned_bytes(subject), static_cast<int>(subject.size()), -1, 0);
  return draft;
}

// Python's strict checks need the key identifiers and the key's usage.
void sign_certificate(X509* draft, X509* issuer, const Key& key,
                      std::vector<std::pair<int, std::string>> extensions) {
  X509_set_issuer_name(draft, X509_get_subject_name(issuer));
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, draft, nullptr, nullptr, 0);
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  if (draft != issuer) extensions.emplace_back(NID_authority_key_identifier, "keyid");
  for (const auto& [kind, value] : extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    require_openssl(extension && X509_add_ext(draft, extension.get(), -1) == 1);
  }
  require_openssl(X509_sign(draft, key.get(), EVP_sha256()) > 0);
}

}  // namespace

struct CertificateAuthority::Keys {
  struct Issued {
    Certificate certificate;
    std::time_t at = 0;
  };

  Certificate issue(const std::string& host) const {
    Certificate leaf = draft_certificate(leaf_key, "Airlock gateway", random_bytes(16));
    X509_gmtime_adj(X509_getm_notBefore(leaf.get()), -2 * day_seconds);
    X509_gmtime_adj(X509_getm_notAfter(leaf.get()), 30 * day_seconds);
    boost::system::error_code is_name;
    boost::asio::ip::make_address(host, is_name);
    sign_certificate(leaf.get(), root.get(), root_key,
                     {{NID_basic_constraints, "critical,CA:FALSE"},
                      {NID_key_usage, "critical,digitalSignature"},
                      {NID_ext_key_usage, "serverAuth"},
                      {NID_subject_alt_name, (is_name ? "DNS:" : "IP:") + host}});
    return leaf;
  }

  Key root_key;
  Key leaf_key{EVP_EC_gen("P-256")};
  Certificate root;
  std::string root_text;
  std::mutex mutex;
  std::map<std::string, Issued> issued;
};

CertificateAuthority::CertificateAuthority(std::string_view server_key)
    : keys_(std::make_unique<Keys>()) {
  const std::string seed = hmac_sha256(server_key, "certificate authority").substr(1);
  const std::string id = sha256(seed).substr(0, 8);
  keys_->root_key = key_from(seed);
  keys_->root = draft_certificate(keys_->root_key, "Airlock authority " + to_hex(id), id);
  X509* root = keys_->root.get();
  ASN1_TIME_set_string_X509(X509_getm_notBefore(root), "20200101000000Z");
  ASN1_TIME_set_string_X509(X509_getm_notAfter(root), "20991231000000Z");
  sign_certificate(root, root, keys_->root_key,
                   {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                    {NID_key_usage, "critical,keyCertSign"}});
  const Owned<BIO, BIO_free> text(BIO_new(BIO_s_mem()));
  require_openssl(PEM_write_bio_X509(text.get(), root) == 1);
  keys_->root_text.resize(BIO_ctrl_pending(text.get()));
  BIO_read(text.get(), keys_->root_text.data(), static_cast<int>(keys_->root_text.size()));
}

CertificateAuthority::~CertificateAuthority() = default;

const std::string& CertificateAuthority::certificate() const { return keys_->root_text; }

void CertificateAuthority::present(ssl_st* session, const std::string& host) const {
  const std::lock_guard lock(keys_->mutex);
  if (keys_->issued.size() >= issued_certificates_max) keys_->issued.clear();
  Keys::Issued& issued = keys_->issued[host];
  if (const std::time_t now = std::time(nullptr); std::abs(now - issued.at) > day_seconds) {
    issued = {keys_->issue(host), now};
  }
  require_openssl(
      SSL_use_cert_and_key(session, issued.certificate.get(), keys_->leaf_key.get(), {}, 1) == 1);
}

}  // namespace airlock
