#include "server/cluster_stores.hpp"

#include <spdlog/spdlog.h>

#include "base/concurrency.hpp"
#include "cluster/membership/identity.hpp"
#include "cluster/records.hpp"
#include "cluster/wrong_settings.hpp"

namespace airlock {
namespace {

constexpr int checks_per_lease = 6;
constexpr std::chrono::seconds last_flush_timeout{30};

}  // namespace

ClusterStores::ClusterStores(const Runtime& runtime, const ClusterSettings& settings,
                             const DataDirectory& data)
    : runtime_(runtime), settings_(settings), data_(data), s3_(runtime, settings.s3) {
  const Path alone = cluster::HostMirror::folder_in(data);
  if (settings.etcd) {
    etcd_.emplace(runtime, *settings.etcd);
    if (settings.key_file.empty()) return;
    sealed_etcd_.emplace(*etcd_,
                         keyring_.emplace(runtime, *etcd_, settings.key_file, settings.node.name));
    sealed_bucket_.emplace(runtime, s3_, *keyring_);
    return;
  }
  if (!exists(alone)) cluster::require_no_membership(data);
  local_.emplace(runtime, alone / "records");
  keyring_.emplace(runtime, *local_, settings.key_file);
  mirror_.emplace(runtime, data, *local_, *keyring_, s3_);
  sealed_bucket_.emplace(runtime, *mirror_, *keyring_);
}

Task<void> ClusterStores::agree() {
  std::string name = settings_.node.name;
  co_await cluster::once_available(runtime_.clock, [&]() -> Task<void> {
    if (mirror_) {
      name = co_await mirror_->claim(settings_.restores);
      co_await keyring_->load();
    } else {
      co_await agree_on_encryption();
    }
  });
  co_await cluster::agree_on_identity(runtime_, records(), data_, name);
}

Task<void> ClusterStores::agree_on_encryption() {
  const cluster::Outcome seen = co_await etcd_->take(
      {.reads = {{cluster::Keyring::record_key}, {cluster::key::cluster_record}}});
  const bool is_encrypted = !seen.found[0].empty();
  const bool is_plain = !is_encrypted && !seen.found[1].empty();
  // A member that finds nothing has the wrong etcd, and is told so later.
  const bool founds = !is_encrypted && !is_plain && !co_await blocking(runtime_.pool, [this] {
    return cluster::read_identity(data_).has_value();
  });
  if (keyring_ && is_plain) {
    throw cluster::wrong_settings(
        "this cluster was founded with no encryption; leave out --encryption-key-file, or form it "
        "anew as after a lost etcd");
  }
  if (!keyring_ && (is_encrypted || founds)) throw missing_encryption_key();
  if (is_plain)
    spdlog::warn("this cluster does not encrypt what it stores, until it is formed anew");
  if (founds) co_await keyring_->found();
  if (is_encrypted || founds) co_await keyring_->load();
}

Task<void> ClusterStores::start() {
  if (mirror_) {
    const std::optional<Error> error = co_await error_from(mirror_->check_claim());
    if (error && error->code != Errc::service_unavailable) throw Failure(*error);
    spawn(runtime_.io, mirror_->follow());
  }
  if (keyring_)
    spawn(runtime_.io, keyring_->follow(Duration(settings_.node.lease) / checks_per_lease));
}

Task<void> ClusterStores::flush() {
  if (!mirror_) co_return;
  if (const std::optional<Error> error = co_await error_from(
          runtime_.clock.within(last_flush_timeout, detached(mirror_->flush()),
                                {Errc::service_unavailable, "S3 does not answer"}))) {
    spdlog::warn("some changes are on this host alone until its next start: {}", error->message);
  }
}

std::vector<std::string> ClusterStores::urls() const {
  std::vector<std::string> all = settings_.etcd ? settings_.etcd->urls : std::vector<std::string>();
  all.push_back(s3_.bucket_url());
  return all;
}

}  // namespace airlock
