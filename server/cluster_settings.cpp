#include "server/cluster_settings.hpp"
#include "base/byte_order_mark.hpp"
#include "cluster/wrong_settings.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/asio/ip/host_name.hpp>
#include <regex>
#include "cluster/sealing/keyring.hpp"

namespace airlock {
namespace {

using cluster::aws_variable;
using cluster::wrong_settings;

cluster::S3Settings s3_settings_of(const ClusterOptions& options) {
  if (options.object_store.empty()) {
    throw wrong_settings("--etcd needs --object-store, such as s3://BUCKET");
  }
  const auto [bucket, prefix] = split_bucket_url(options.object_store).value();
  cluster::S3Settings s3{
      .endpoint = options.object_store_url,
      .bucket = bucket,
      .prefix = prefix,
      .region = aws_variable("AWS_REGION", aws_variable("AWS_DEFAULT_REGION", "us-east-1")),
      .has_bucket_in_host = options.object_store_addressing == "virtual",
      .authority_file = aws_variable("AWS_CA_BUNDLE")};
  if (!std::regex_match(s3.region, std::regex(R"([\w-]{1,64})"))) {
    throw wrong_settings("AWS_REGION must be the name of a region, such as eu-west-1");
  }
  s3.key_source = cluster::find_aws_key_source(s3.region);
  return s3;
}

cluster::EtcdSettings etcd_settings_of(const ClusterOptions& options) {
  if (options.etcd_certificate.empty() != options.etcd_key.empty()) {
    throw wrong_settings("give both --etcd-cert and --etcd-key");
  }
  const auto is_plain = [](const std::string& url) { return url.starts_with("http:"); };
  if (!(options.etcd_authority + options.etcd_key).empty() &&
      std::ranges::any_of(options.etcd, is_plain)) {
    throw wrong_settings("with --etcd-ca or --etcd-cert, each URL of --etcd must be https");
  }
  if (options.etcd_user.empty() != options.etcd_password_file.empty())
    throw wrong_settings("give both --etcd-user and --etcd-password-file");
  cluster::EtcdSettings etcd{options.etcd,
                             {options.etcd_authority, options.etcd_certificate, options.etcd_key},
                             options.etcd_user};
  if (etcd.user.empty()) return etcd;
  etcd.password =
      boost::trim_copy(without_byte_order_mark(read_file(options.etcd_password_file).value_or("")));
  if (etcd.password.empty() || etcd.password.find('\n') != std::string::npos)
    throw wrong_settings(options.etcd_password_file + " must hold the password, on one line");
  return etcd;
}

cluster::NodeSettings node_settings_of(const ServeOptions& serve) {
  const ClusterOptions& options = serve.cluster;
  if (serve.advertised_url.empty()) {
    throw wrong_settings("--etcd needs --advertise, the URL at which other nodes find this one");
  }
  if (std::regex_search(serve.advertised_url, std::regex(R"(//(0\.0\.0\.0|\[::\])(:|$))"))) {
    throw wrong_settings("--advertise must be an address of this host that others can reach");
  }
  const std::string name =
      options.node_name.empty() ? boost::to_lower_copy(asio::ip::host_name()) : options.node_name;
  if (!std::regex_match(name, std::regex("[a-z0-9][a-z0-9.-]{0,62}"))) {
    throw wrong_settings("'" + name +
                         "' cannot name a node; give --node-name up to 63 small letters, "
                         "digits, dots and dashes");
  }
  return {.name = name,
          .url = serve.advertised_url,
          .takeover =
              options.takeover == "auto" ? cluster::Takeover::automatic : cluster::Takeover::manual,
          .lease = std::chrono::seconds(options.lease_seconds),
          .trust_tokens_for = std::chrono::seconds(options.trust_tokens_seconds),
          .upload_interval = std::chrono::seconds(options.upload_interval_seconds)};
}

ClusterSettings settings_of_lone_host(const ClusterOptions& options) {
  const ClusterOptions possible{.object_store = options.object_store,
                                .object_store_url = options.object_store_url,
                                .object_store_addressing = options.object_store_addressing,
                                .encryption_key_file = options.encryption_key_file,
                                .upload_interval_seconds = options.upload_interval_seconds,
                                .restores = options.restores,
                                .lease_seconds = options.lease_seconds};
  if (options != possible)
    throw wrong_settings("--node-name, --takeover and the other settings of a cluster need --etcd");
  if (options.encryption_key_file.empty()) throw missing_encryption_key();
  return {.node = {.lease = std::chrono::seconds(options.lease_seconds),
                   .upload_interval = std::chrono::seconds(options.upload_interval_seconds)},
          .s3 = s3_settings_of(options),
          .key_file = options.encryption_key_file,
          .restores = options.restores};
}

}  // namespace

std::optional<std::pair<std::string, std::string>> split_bucket_url(const std::string& url) {
  static const std::regex form(R"(s3://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])((?:/[\w-][\w.-]*)*)/?)");
  std::smatch parts;
  if (!std::regex_match(url, parts, form)) return std::nullopt;
  return std::pair(parts.str(1), (parts.str(2) + '/').substr(1));
}

Failure missing_encryption_key() {
  return wrong_settings(
      "uploads are encrypted, so give --encryption-key-file, the same on every node; "
      "`openssl rand -hex 32` prints a new key");
}

std::optional<ClusterSettings> cluster_settings(const ServeOptions& options) {
  const ClusterOptions& given = options.cluster;
  if (given == ClusterOptions{}) return std::nullopt;
  if (given.etcd.empty() && given.object_store.empty())
    throw wrong_settings("the settings of uploads and of a cluster need --object-store");
  if (!given.encryption_key_file.empty()) cluster::read_encryption_keys(given.encryption_key_file);
  if (given.etcd.empty()) return settings_of_lone_host(given);
  if (given.restores)
    throw wrong_settings(
        "--restore is for a host with no --etcd; a cluster has `airlock node forget`");
  return ClusterSettings{node_settings_of(options), etcd_settings_of(given), s3_settings_of(given),
                         given.encryption_key_file};
}

}  // namespace airlock
