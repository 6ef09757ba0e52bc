#include "server/cluster_settings.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/asio/ip/host_name.hpp>
#include <regex>

namespace airlock {
namespace {

Failure bad_cluster_setting(std::string advice) {
  return {Errc::invalid_request, std::move(advice)};
}

std::string aws_variable(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == 0) return fallback;
  if (std::strpbrk(value, "\r\n") == nullptr) return value;
  throw bad_cluster_setting(std::string(name) + " may not hold a line break");
}

cluster::S3Settings s3_settings_of(const ClusterOptions& options) {
  if (options.object_store.empty()) {
    throw bad_cluster_setting("--etcd needs --object-store, such as s3://BUCKET");
  }
  const auto [bucket, prefix] = split_bucket_url(options.object_store).value();
  cluster::S3Settings s3{
      .endpoint = options.object_store_url,
      .bucket = bucket,
      .prefix = prefix,
      .region = aws_variable("AWS_REGION", aws_variable("AWS_DEFAULT_REGION", "us-east-1")),
      .key_id = aws_variable("AWS_ACCESS_KEY_ID"),
      .secret_key = aws_variable("AWS_SECRET_ACCESS_KEY"),
      .session_token = aws_variable("AWS_SESSION_TOKEN"),
      .authority_file = aws_variable("AWS_CA_BUNDLE")};
  if (s3.key_id.empty() || s3.secret_key.empty()) {
    throw bad_cluster_setting(
        "--object-store needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment");
  }
  if (!std::regex_match(s3.region, std::regex(R"([\w-]{1,64})"))) {
    throw bad_cluster_setting("AWS_REGION must be the name of a region, such as eu-west-1");
  }
  return s3;
}

cluster::EtcdSettings etcd_settings_of(const ClusterOptions& options) {
  if (options.etcd_certificate.empty() != options.etcd_key.empty()) {
    throw bad_cluster_setting("give both --etcd-cert and --etcd-key");
  }
  const auto is_plain = [](const std::string& url) { return url.starts_with("http:"); };
  if (!(options.etcd_authority + options.etcd_key).empty() &&
      std::ranges::any_of(options.etcd, is_plain)) {
    throw bad_cluster_setting("with --etcd-ca or --etcd-cert, each URL of --etcd must be https");
  }
  return {options.etcd, {options.etcd_authority, options.etcd_certificate, options.etcd_key}};
}

cluster::NodeSettings node_settings_of(const ServeOptions& serve) {
  const ClusterOptions& options = serve.cluster;
  if (serve.advertised_url.empty()) {
    throw bad_cluster_setting(
        "--etcd needs --advertise, the URL at which other nodes find this one");
  }
  if (std::regex_search(serve.advertised_url, std::regex(R"(//(0\.0\.0\.0|\[::\])(:|$))"))) {
    throw bad_cluster_setting("--advertise must be an address of this host that others can reach");
  }
  const std::string name =
      options.node_name.empty() ? boost::to_lower_copy(asio::ip::host_name()) : options.node_name;
  if (!std::regex_match(name, std::regex("[a-z0-9][a-z0-9.-]{0,62}"))) {
    throw bad_cluster_setting("'" + name +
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
  throw bad_cluster_setting(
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
