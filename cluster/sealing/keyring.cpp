#include "cluster/sealing/keyring.hpp"

#include <spdlog/spdlog.h>

#include <boost/algorithm/string.hpp>
#include <boost/endian/conversion.hpp>

#include <set>
#include "base/byte_order_mark.hpp"
#include "base/crypto.hpp"
#include "base/sealing.hpp"
#include "cluster/records.hpp"
#include "cluster/wrong_settings.hpp"

namespace airlock::cluster {

struct KeyringRecord {
  int version = 1;
  std::string sealed;
};
BOOST_DESCRIBE_STRUCT(KeyringRecord, (), (version, sealed))

namespace {

// A sealed value begins with this, the number of its data key, and a salt.
constexpr char sealed_format = 1;
constexpr std::size_t key_number_bytes = 4;
constexpr std::size_t sealing_salt_bytes = 16;
constexpr std::size_t sealed_head_bytes = 1 + key_number_bytes + sealing_salt_bytes;
constexpr std::size_t key_file_bytes_max = 64 * 1024;
// By node, the digests of the keys in its file.
constexpr const char* known_keys_prefix = "known-keys/";

std::optional<std::uint32_t> key_number_in(std::string_view sealed) {
  if (sealed.size() < sealed_head_bytes || sealed[0] != sealed_format) return std::nullopt;
  return boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&sealed[1]));
}

std::string digest_of_key(const std::string& key) { return to_hex(hmac_sha256(key, "retired\n")); }

std::string keyring_record(const Keyring::Keys& keys, const std::string& key) {
  Json plain{{"data", Json::array()}, {"retired", keys.retired}};
  for (const std::string& data : keys.data) plain["data"].push_back(to_hex(data));
  return to_text(KeyringRecord{.sealed = seal(key, Keyring::record_key, to_text(plain))});
}

std::optional<Keyring::Keys> keys_in(const KeyringRecord& record, const std::string& key) {
  const std::optional<std::string> text = unseal(key, Keyring::record_key, record.sealed);
  if (!text) return std::nullopt;
  const Json plain = Json::parse(*text);
  Keyring::Keys keys{.retired = plain.at("retired").get<std::vector<std::string>>()};
  for (const Json& data : plain.at("data"))
    keys.data.push_back(from_hex(data.get<std::string>()).value());
  return keys;
}

}  // namespace

std::vector<std::string> read_encryption_keys(const Path& file) {
  const std::string text = without_byte_order_mark(read_file(file).value_or(""));
  const Failure malformed = wrong_settings(
      file.string() +
      " must hold keys of 64 hex digits, one on each line, as `openssl rand -hex 32` prints");
  if (text.size() > key_file_bytes_max) throw Failure(malformed);
  std::vector<std::string> lines;
  boost::split(lines, text, boost::is_any_of("\r\n"));
  std::vector<std::string> keys;
  for (std::string& line : lines) {
    boost::trim(line);
    if (line.empty() || line.starts_with('#')) continue;
    keys.push_back(from_hex(boost::to_lower_copy(line)).value_or(""));
    if (keys.back().size() != sha256_bytes) throw Failure(malformed);
  }
  if (keys.empty()) throw Failure(malformed);
  return keys;
}

// Each value gets a key of its own, since GCM allows a key only 2^32 random nonces.
std::string Keyring::Keys::seal(std::string_view name, std::string_view plain) const {
  std::array<unsigned char, key_number_bytes> number{};
  boost::endian::store_big_u32(number.data(), data.size() - 1);
  std::string head(1, sealed_format);
  head.append(number.begin(), number.end()).append(random_bytes(sealing_salt_bytes));
  return head + seal_bytes(hmac_sha256(data.back(), head), name, plain);
}

std::optional<std::string> Keyring::Keys::open(std::string_view name,
                                               std::string_view sealed) const {
  const std::optional<std::uint32_t> number = key_number_in(sealed);
  if (!number || *number >= data.size()) return std::nullopt;
  return unseal_bytes(hmac_sha256(data[*number], sealed.substr(0, sealed_head_bytes)), name,
                      sealed.substr(sealed_head_bytes));
}

Task<std::vector<std::string>> Keyring::read_file_keys() const {
  co_return co_await blocking(runtime_.pool, [this] { return read_encryption_keys(file_); });
}

Task<void> Keyring::found() {
  const std::vector<std::string> given = co_await read_file_keys();
  const std::string record = keyring_record({{random_bytes(sha256_bytes)}}, given.front());
  co_await records_.take({.guards = {{record_key}}, .changes = {{record_key, record}}});
}

Task<void> Keyring::load() { return read(false); }

Task<void> Keyring::refresh() { return read(true); }

Task<void> Keyring::read(bool rotates) {
  const std::vector<std::string> given = co_await read_file_keys();
  for (;;) {
    const std::optional<Entry> entry = co_await records_.get(record_key);
    if (!entry) throw wrong_settings("this etcd does not hold the cluster; check --etcd");
    const auto record = decode_record<KeyringRecord>(*entry);
    std::optional<Keys> keys;
    const auto fitting = std::ranges::find_if(
        given, [&](const std::string& key) { return (keys = keys_in(record, key)).has_value(); });
    if (!keys) {
      throw wrong_settings("no key in " + file_.string() +
                           " is the one that the uploads are encrypted with");
    }
    if (!keys_ || keys->data.size() > keys_->data.size()) keys_ = std::make_shared<Keys>(*keys);
    if (!rotates) co_return;
    co_await publish(given);
    // A node whose file still begins with the old key must not rotate back to that.
    if (fitting == given.begin() ||
        std::ranges::count(keys->retired, digest_of_key(given[0])) > 0 ||
        !co_await is_on_all_nodes(given[0])) {
      co_return;
    }
    keys->retired.push_back(digest_of_key(*fitting));
    keys->data.push_back(random_bytes(sha256_bytes));
    const std::string next = keyring_record(*keys, given[0]);
    if (before_rotation) co_await before_rotation(next);
    const Outcome outcome = co_await records_.take(
        {.guards = {{record_key, entry->revision}}, .changes = {{record_key, next}}});
    if (outcome.held) spdlog::info("the encryption key has been rotated");
  }
}

Task<void> Keyring::publish(std::vector<std::string> given) {
  std::ranges::transform(given, given.begin(), digest_of_key);
  if (node_.empty() || published_ == given) co_return;
  const std::string name = known_keys_prefix + node_;
  co_await records_.take(
      {.changes = {{name, keys_->seal(context_of_record(name), to_text(given))}}});
  published_ = given;
}

Task<bool> Keyring::is_on_all_nodes(std::string key) const {
  if (node_.empty()) co_return true;
  const Outcome seen =
      co_await records_.take({.reads = {{key::alive, true}, {known_keys_prefix, true}}});
  std::set<std::string> holders;
  for (const Entry& known : seen.found[1]) {
    const std::string digests = keys_->open(context_of_record(known.key), known.value).value_or("");
    if (digests.find(digest_of_key(key)) != std::string::npos)
      holders.insert(key::last_part(known.key));
  }
  co_return std::ranges::all_of(seen.found[0], [&](const Entry& alive) {
    return holders.contains(key::last_part(alive.key));
  });
}

Task<void> Keyring::follow(Duration interval) {
  for (std::optional<Error> last;; co_await runtime_.clock.sleep(interval)) {
    const std::optional<Error> error = co_await error_from(refresh());
    if (error && error != last && error->code != Errc::service_unavailable)
      spdlog::error("{}", error->message);
    last = error;
  }
}

Task<Keyring::SharedKeys> Keyring::keys() {
  if (!keys_) co_await load();
  co_return keys_;
}

Task<Keyring::SharedKeys> Keyring::keys_for(std::string_view sealed) {
  if (!keys_ || key_number_in(sealed).value_or(0) >= keys_->data.size()) co_await load();
  co_return keys_;
}

}  // namespace airlock::cluster
