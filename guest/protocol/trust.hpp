#pragma once

#include <array>

/// How a guest comes to trust the gateway's certificate authority.
namespace airlock::protocol {

/// The variables that name a file of trusted certificates. sudo passes them on.
inline constexpr std::array trust_variables{
    "SSL_CERT_FILE",     "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",    "CURL_CA_BUNDLE",     "PIP_CERT",
    "NPM_CONFIG_CAFILE", "npm_config_cafile",  "AWS_CA_BUNDLE"};

/// The bundles of Debian, Alpine and Arch; of Red Hat, new and old; of SUSE; and of LibreSSL.
inline constexpr std::array system_bundles{
    "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

inline constexpr const char* trust_sudoers_path = "/etc/sudoers.d/airlock-trust";

/// A larger file is not taken for one of certificates.
inline constexpr std::size_t certificate_file_bytes_max = 4 * 1024 * 1024;

}  // namespace airlock::protocol
