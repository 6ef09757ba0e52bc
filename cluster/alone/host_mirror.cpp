#include "cluster/alone/host_mirror.hpp"

#include <spdlog/spdlog.h>

#include "base/crypto.hpp"
#include "cluster/membership/identity.hpp"
#include "cluster/records.hpp"
#include "cluster/wrong_settings.hpp"

namespace airlock::cluster {

struct MirroredRecords {
  int version = 1;
  std::map<std::string, std::optional<std::string>> base64;
};
BOOST_DESCRIBE_STRUCT(MirroredRecords, (), (version, base64))

namespace {

// The bucket belongs to the host with the last claim, which is named `<number>-<host's id>`.
constexpr const char* claims_prefix = "host/claims/";
constexpr const char* keyring_object = "host/keyring";
// Named `<claim's number>-<revision>`, with all records or with those that have changed.
constexpr const char* records_prefix = "host/records/";
constexpr std::string_view whole_suffix = ".whole";
constexpr const char* claim_key = "claim";
constexpr std::size_t host_id_bytes = 8;
constexpr std::size_t changes_per_whole = 500;
constexpr std::chrono::seconds mirror_interval{1};
// Not a setting, since a restore must know that of the last host.
constexpr std::chrono::seconds claim_check_interval{2};
constexpr int flushes_per_expiry = 600;

int number_of_claim(const std::string& claim) { return std::stoi(key::last_part(claim)); }

std::string name_of_records(const std::string& claim, Revision revision) {
  return fmt::format("{}{:08}-{:016}", records_prefix, number_of_claim(claim), revision);
}

std::string text_of_records(const LocalCoordinator::Records& records) {
  MirroredRecords mirrored;
  for (const auto& [name, value] : records)
    mirrored.base64[name] = value ? std::optional(to_base64(*value)) : std::nullopt;
  return to_text(mirrored);
}

}  // namespace

HostMirror::HostMirror(Runtime runtime, DataDirectory data, LocalCoordinator& records,
                       Keyring& keyring, ObjectStore& bucket)
    : runtime_(std::move(runtime)),
      data_(std::move(data)),
      records_(records),
      keyring_(keyring),
      bucket_(bucket),
      sealed_(runtime_, bucket, keyring),
      flushing_(runtime_.io, 1),
      unchecked_revision_(records.stored_revision()) {
  // The operator may drop the old key as soon as the rotation is logged.
  keyring.before_rotation = [this](std::string record) {
    return put(keyring_object, std::move(record));
  };
}

Task<std::string> HostMirror::own_id() {
  co_return co_await blocking(runtime_.pool, [this] {
    const Path file = folder_in(data_) / "id";
    if (!exists(file)) replace_file(file, to_hex(random_bytes(host_id_bytes)));
    return read_file(file).value();
  });
}

Task<std::string> HostMirror::claim(bool restores) {
  const std::optional<Entry> known = co_await records_.get(claim_key);
  const std::string own = known ? known->value : co_await take_bucket(restores);
  const int number = number_of_claim(own);
  co_return number == 1 ? std::string("local") : fmt::format("local-{}", number);
}

Task<std::string> HostMirror::take_bucket(bool restores) {
  const std::string id = co_await own_id();
  const std::vector<std::string> claims = co_await bucket_.list(claims_prefix);
  const std::string place = bucket_.address_of("");
  std::string own = claims.empty() ? "" : claims.back();
  if (!own.ends_with(id)) {
    if (claims.empty() && restores) throw wrong_settings(place + " has no host to restore");
    if (!claims.empty() && !restores) {
      throw wrong_settings(
          place +
          " has the uploads of another host; give another prefix or, if that host is "
          "off for good, give --restore");
    }
    if (restores && co_await blocking(runtime_.pool, [this] { return exists(data_.log()); }))
      throw wrong_settings("--restore needs an empty data directory");
    // With a wrong key, the last host must be left alone.
    if (restores) co_await open_last_keyring();
    own = fmt::format("{}{:08}-{}", claims_prefix, restores ? number_of_claim(own) + 1 : 1, id);
    co_await bucket_.put(own, "");
  }

  Step step{.changes = {{claim_key, own}}};
  if (number_of_claim(own) == 1) {
    co_await keyring_.found();
  } else {
    co_await runtime_.clock.sleep(3 * claim_check_interval);
    co_await fetch_records();
    for (const Entry& entry : co_await records_.list(key::nodes)) {
      if (entry.key == format_mark_key) continue;
      auto node = decode_record<NodeRecord>(entry);
      node.is_lost = true;
      step.changes.push_back({entry.key, to_text(node)});
    }
  }
  co_await records_.take(std::move(step));
  co_return own;
}

Task<void> HostMirror::open_last_keyring() {
  const std::optional<std::string> text = co_await bucket_.get(keyring_object);
  if (!text) throw wrong_settings(bucket_.address_of(keyring_object) + " is missing");
  co_await records_.take({.changes = {{Keyring::record_key, text}}});
  co_await keyring_.load();
}

Task<void> HostMirror::fetch_records() {
  co_await open_last_keyring();
  const std::string last_keyring = (co_await records_.get(Keyring::record_key)).value().value;
  const std::vector<std::string> names = co_await bucket_.list(records_prefix);
  const auto whole = std::find_if(names.rbegin(), names.rend(), [](const std::string& name) {
    return name.ends_with(whole_suffix);
  });
  if (whole == names.rend())
    throw wrong_settings("there are no records below " + bucket_.address_of(records_prefix));
  LocalCoordinator::Records all;
  for (auto name = std::prev(whole.base()); name != names.end(); ++name) {
    const std::optional<std::string> text = co_await sealed_.get(*name);
    if (!text) throw Failure(Errc::service_unavailable, "the last host is still uploading");
    const auto mirrored = decode_versioned<MirroredRecords>(*name, *text);
    for (const auto& [record, value] : mirrored.base64)
      all[record] = value ? from_base64(*value) : std::nullopt;
  }
  all.erase(claim_key);
  co_await records_.replace(std::move(all));
  co_await records_.take({.changes = {{Keyring::record_key, last_keyring}}});
}

Task<void> HostMirror::check_claim() {
  const Instant asked_at = runtime_.clock.now();
  const std::vector<std::string> claims = co_await bucket_.list(claims_prefix);
  const std::string own = (co_await records_.get(claim_key)).value().value;
  if (std::ranges::count(claims, own) == 0)
    throw wrong_settings(bucket_.address_of("") + " is not where this host has uploaded so far");
  if (claims.back() != own) {
    throw wrong_settings("another host has been restored from " + bucket_.address_of("") +
                         ", and has this one's sandboxes");
  }
  if (const std::optional<Revision> revision = unchecked_revision_) {
    const std::vector<std::string> names = co_await bucket_.list(records_prefix);
    if (unchecked_revision_ && !names.empty() &&
        names.back() > name_of_records(own, *revision + 1)) {
      throw wrong_settings(
          bucket_.address_of("") +
          " has newer uploads than this data directory knows of; give --restore and an empty one");
    }
    unchecked_revision_.reset();
  }
  checked_at_ = asked_at;
}

Task<void> HostMirror::check_claim_if_due() {
  if (!checked_at_ || abs(runtime_.clock.now() - *checked_at_) >= claim_check_interval)
    co_await check_claim();
}

Task<void> HostMirror::flush() {
  const Revision needed = records_.stored_revision();
  if (sent_revision_ >= needed) co_return;
  const std::uint64_t failures_before = failures_;
  const Semaphore::Guard alone = co_await flushing_.acquire();
  if (sent_revision_ >= needed) co_return;
  // Those who have waited for an attempt share its failure, which may have taken long.
  if (failures_ == failures_before) {
    last_failure_ = co_await error_from(send_records());
    if (!last_failure_) co_return;
    ++failures_;
  }
  throw Failure(
      last_failure_.value_or(Error{Errc::service_unavailable, "an upload has just failed"}));
}

// A write that got no answer may land later. That is harmless: the next one has its changes too.
Task<void> HostMirror::send_records() {
  co_await check_claim_if_due();
  const std::string own = (co_await records_.get(claim_key)).value().value;

  const bool is_whole = sent_revision_ == 0 || changes_since_whole_ >= changes_per_whole;
  const Revision revision = records_.stored_revision();
  const LocalCoordinator::Records changed = records_.changed_after(is_whole ? 0 : sent_revision_);
  const Keyring::SharedKeys keys = co_await keyring_.keys();
  // Read after the keys, so that it has the one which is used here.
  const Entry keyring = (co_await records_.get(Keyring::record_key)).value();
  if (keyring.revision != sent_keyring_) co_await bucket_.put(keyring_object, keyring.value);
  sent_keyring_ = keyring.revision;
  const std::string name =
      name_of_records(own, revision).append(is_whole ? whole_suffix : ".changes");
  co_await bucket_.put(name, co_await blocking(runtime_.pool, [&] {
                         return keys->seal(SealedStore::context_of(name), text_of_records(changed));
                       }));
  records_.forget_removals(sent_revision_ = revision);
  changes_since_whole_ = is_whole ? 0 : changes_since_whole_ + 1;
  if (!is_whole) co_return;
  for (const std::string& older : co_await bucket_.list(records_prefix)) {
    if (older < name) co_await bucket_.remove(older);
  }
}

Task<void> HostMirror::follow() {
  std::optional<Error> last;
  for (int flushes = 0;; ++flushes) {
    if (flushes % flushes_per_expiry == 0) co_await error_from(records_.expire());
    const std::optional<Error> error = co_await error_from(flush());
    if (error && error != last) spdlog::warn("uploads will be tried again: {}", error->message);
    last = error;
    co_await runtime_.clock.sleep(mirror_interval);
  }
}

Task<void> HostMirror::put(std::string name, std::string bytes) {
  co_await flush();
  co_await check_claim_if_due();
  co_await bucket_.put(std::move(name), std::move(bytes));
}

Task<void> HostMirror::remove(std::string name) {
  co_await flush();
  co_await check_claim_if_due();
  co_await bucket_.remove(std::move(name));
}

}  // namespace airlock::cluster
