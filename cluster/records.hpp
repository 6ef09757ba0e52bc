#pragma once

#include "cluster/membership/format.hpp"
#include "cluster/membership/member.hpp"
#include "events/ids.hpp"

namespace airlock::cluster {

// What the nodes keep in etcd about themselves and their sandboxes. docs/internals/cluster.md lists
// it.

namespace key {

inline constexpr const char* cluster_record = "cluster";
/// Holds the name of the marker object that identifies the cluster's bucket.
inline constexpr const char* bucket = "bucket";
inline constexpr const char* nodes = "nodes/";
inline constexpr const char* alive = "alive/";
inline constexpr const char* arriving = "arriving/";

/// The prefix of the owner records of all sandboxes that share `id`'s routing key.
inline std::string owners_near(std::string_view id) {
  return std::string("owners/").append(routing_key(id)) + '/';
}
inline std::string owner(const std::string& sandbox) { return owners_near(sandbox) + sandbox; }

/// Indexes of the owner records: all of a node's, and those that it has yet to fetch.
inline std::string held_by(const std::string& node) { return "held/" + node + '/'; }
inline std::string arriving_at(const std::string& node) { return arriving + node + '/'; }

inline std::string pin(const std::string& key_stream) { return "keys/" + key_stream; }

inline std::string last_part(const std::string& key) { return key.substr(key.rfind('/') + 1); }

}  // namespace key

/// The value under key::held_by() of a sandbox that no list shows. That of others is empty.
inline constexpr std::string_view held_for_builds = "builds";

struct ClusterRecord {
  int version = cluster_format::newest;  ///< The cluster's format.
  std::string id;
  std::string key;  ///< In hex.
};
BOOST_DESCRIBE_STRUCT(ClusterRecord, (), (version, id, key))

/// A node in etcd. The record's revision is the node's generation, which guards all its writes.
struct NodeRecord {
  int version = 1;
  std::string disk;
  std::string url;
  Platform platform;
  Takeover takeover = Takeover::manual;  ///< Automatic only while a watchdog fences its VMs.
  std::int64_t lease_seconds = 0;
  bool is_lost = false;  ///< It has been given up, and its sandboxes are being handed out.
  int max_format = cluster_format::whole_images;  ///< The newest cluster format that it reads.
};
BOOST_DESCRIBE_STRUCT(NodeRecord, (),
                      (version, disk, url, platform, takeover, lease_seconds, is_lost, max_format))

/// `arriving`: the owner has yet to fetch it. `expired`: its uploads are being removed.
BOOST_DEFINE_ENUM_CLASS(OwnershipState, held, arriving, expired)

struct OwnerRecord {
  int version = 1;
  std::string node;
  std::uint64_t epoch = 1;
  OwnershipState state = OwnershipState::held;
  std::string tenant;
  std::string template_reference;
  std::string from;      ///< The previous owner.
  bool is_lost = false;  ///< `from` was lost, and may have done more than it uploaded.
};
BOOST_DESCRIBE_STRUCT(OwnerRecord, (),
                      (version, node, epoch, state, tenant, template_reference, from, is_lost))

/// An owner record, with the revision at which it was read.
struct OwnerEntry {
  std::string sandbox;
  OwnerRecord owner;
  Revision revision = 0;

  [[nodiscard]] Guard guard() const { return {key::owner(sandbox), revision}; }
};

/// Parses a stored record. Throws if it is damaged, or if a newer Airlock has written it.
template <class Record>
Record decode_versioned(const std::string& what, std::string_view text) {
  try {
    const Json stored = Json::parse(text);
    require_known_version(what, stored.at("version"), Record{}.version);
    return stored.get<Record>();
  } catch (const Json::exception&) {
    throw Failure(Errc::internal, what + " is damaged");
  }
}

template <class Record>
Record decode_record(const Entry& entry) {
  return decode_versioned<Record>("etcd's record " + entry.key, entry.value);
}

inline std::optional<Entry> only_entry(const std::vector<Entry>& found) {
  return found.empty() ? std::nullopt : std::optional(found.front());
}

OwnerEntry owner_entry_in(const Entry& entry);

/// Adds the changes that replace the record `from` by `to`, with the indexes. Either may be null.
void change_owner(Step& step, const std::string& sandbox, const OwnerRecord* from,
                  const OwnerRecord* to);

/// The record with which `node` is asked to fetch the sandbox.
OwnerRecord passed_to(const std::string& node, OwnerRecord owner, bool is_lost);

}  // namespace airlock::cluster
