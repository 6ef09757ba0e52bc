#include "server/cluster_settings.hpp"
#include "base/byte_order_mark.hpp"
#include "cluster/wrong_settings.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/asio/ip/host_name.hpp>
#include <regex>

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
          .trust_tokens_for = std::chrono::seconds(options.trust_tokens_seconds)};
}

void require_no_cluster_flags(const ClusterOptions& options) {
  if (options == ClusterOptions{}) return;
  throw wrong_settings(
      "--object-store, --node-name and the other settings of a cluster need --etcd");
}

}  // namespace

std::optional<std::pair<std::string, std::string>> split_bucket_url(const std::string& url) {
  static const std::regex form(R"(s3://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])((?:/[\w-][\w.-]*)*)/?)");
  std::smatch parts;
  if (!std::regex_match(url, parts, form)) return std::nullopt;
  return std::pair(parts.str(1), (parts.str(2) + '/').substr(1));
}

std::optional<ClusterSettings> cluster_settings(const ServeOptions& options) {
  if (options.cluster.etcd.empty()) {
    require_no_cluster_flags(options.cluster);
    return std::nullopt;
  }
  return ClusterSettings{node_settings_of(options), etcd_settings_of(options.cluster),
                         s3_settings_of(options.cluster)};
}

}  // namespace airlock
