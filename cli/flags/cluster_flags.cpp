#include "cli/flags/subcommand.hpp"
#include "server/cluster_settings.hpp"

namespace airlock::cli {
namespace {

// With its default timing, etcd grants no lease of under two seconds.
constexpr int lease_seconds_min = 2;
constexpr int lease_seconds_max = 3600;

std::string require_bucket_url(const std::string& url) {
  if (split_bucket_url(url)) return "";
  return "must be s3://BUCKET or s3://BUCKET/PREFIX, in letters, digits, dots and dashes";
}

}  // namespace

void add_cluster_options(CLI::App& serve, ClusterOptions& options) {
  const auto add = [&](const char* flag, const char* value_name, auto& value, const char* help) {
    return add_setting(serve, flag, value_name, value, help)->group("Many hosts");
  };
  add("etcd", "URL,...", options.etcd, "Join the cluster whose etcd has these members")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("")
      ->transform(origin_such_as("http://10.0.0.5:2379"));
  add("etcd-ca", "FILE", options.etcd_authority, "The authority that signed etcd's certificates")
      ->check(CLI::Validator(CLI::ExistingFile).description(""));
  add("etcd-cert", "FILE", options.etcd_certificate, "A PEM certificate to show to etcd")
      ->check(CLI::Validator(CLI::ExistingFile).description(""));
  add("etcd-key", "FILE", options.etcd_key, "The private key of --etcd-cert")
      ->check(CLI::Validator(CLI::ExistingFile).description(""));
  add("etcd-user", "NAME", options.etcd_user, "The user to sign in to etcd as");
  add("etcd-password-file", "FILE", options.etcd_password_file, "That user's password")
      ->check(CLI::Validator(CLI::ExistingFile).description(""));
  add("object-store", "s3://BUCKET[/PREFIX]", options.object_store,
      "The bucket for uploads. Its region is AWS_REGION, and its key is found as by AWS's own "
      "tools")
      ->check(require_bucket_url);
  add("object-store-url", "URL", options.object_store_url,
      "The bucket's S3 server, if it is not AWS")
      ->transform(origin_such_as("https://s3.example.com"));
  add("object-store-addressing", "", options.object_store_addressing,
      "Whether that server has the bucket in the path, or in a virtual host's name")
      ->transform(CLI::IsMember({"path", "virtual"}, CLI::ignore_case));
  add("encryption-key-file", "FILE", options.encryption_key_file,
      "The keys that encrypt what goes to the bucket and to etcd. The first is to be in use")
      ->check(CLI::Validator(CLI::ExistingFile).description(""));
  add("upload-interval", "SECONDS", options.upload_interval_seconds,
      "How often a running sandbox's changes are uploaded; 0 for only on request")
      ->check(CLI::Range(0, 86'400).description(""));
  serve
      .add_flag("--restore", options.restores,
                "Take the place of the lost host that has uploaded to the bucket, with no --etcd")
      ->envname("AIRLOCK_RESTORE")
      ->group("Many hosts");
  add("node-name", "NAME", options.node_name, "This node's name, if not the host's");
  add("takeover", "", options.takeover,
      "Whether others take a silent node's sandboxes; with auto, an etcd outage freezes all VMs")
      ->transform(CLI::IsMember({"manual", "auto"}, CLI::ignore_case));
  add("lease", "SECONDS", options.lease_seconds, "How long a silent node counts as up")
      ->check(CLI::Range(lease_seconds_min, lease_seconds_max).description(""));
  add("trust-tokens-for", "SECONDS", options.trust_tokens_seconds,
      "How long a node that cannot hear of revocations from etcd goes on taking tokens")
      ->check(CLI::Range(3, 86'400).description(""));
}

}  // namespace airlock::cli
