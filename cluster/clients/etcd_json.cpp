#include "cluster/clients/etcd_json.hpp"

#include "base/crypto.hpp"

namespace airlock::cluster::etcd {
namespace {

constexpr std::string_view key_root = "airlock/";

std::string wire_key(const std::string& key) { return to_base64(std::string(key_root) + key); }

/// The first key after all that have the prefix.
std::string wire_end_of(const std::string& prefix) {
  std::string end = std::string(key_root) + prefix;
  while (end.back() == '\xff') end.pop_back();
  ++end.back();
  return to_base64(end);
}

Json comparison_of(const Guard& guard) {
  Json comparison{{"key", wire_key(guard.key)},
                  {"target", "MOD"},
                  {"result", guard.or_earlier ? "LESS" : "EQUAL"},
                  {"mod_revision", std::to_string(guard.revision + (guard.or_earlier ? 1 : 0))}};
  if (guard.is_prefix) comparison["range_end"] = wire_end_of(guard.key);
  return comparison;
}

Json request_of(const Change& change) {
  if (!change.value) return {{"request_delete_range", {{"key", wire_key(change.key)}}}};
  return {{"request_put",
           {{"key", wire_key(change.key)},
            {"value", to_base64(*change.value)},
            {"lease", std::to_string(change.lease)}}}};
}

Json request_of(const Read& read) {
  Json range{{"key", wire_key(read.key)}, {"limit", std::to_string(read.limit)}};
  if (read.is_prefix) {
    range["range_end"] = wire_end_of(read.key);
    if (!read.after.empty()) range["key"] = wire_key(std::max(read.key, read.after + '\0'));
  }
  return {{"request_range", std::move(range)}};
}

Entry entry_of(const Json& pair) {
  return {from_base64(pair.value("key", "")).value().substr(key_root.size()),
          from_base64(pair.value("value", "")).value(), number_in(pair, "mod_revision")};
}

}  // namespace

std::int64_t number_in(const Json& message, const char* field) {
  return std::stoll(message.value(field, "0"));
}

Json transaction_of(const Step& step) {
  Json comparisons = Json::array();
  Json success = Json::array();
  Json failure = Json::array();
  for (const Guard& guard : step.guards) comparisons.push_back(comparison_of(guard));
  for (const Change& change : step.changes) success.push_back(request_of(change));
  for (const Read& read : step.reads) failure.push_back(request_of(read));
  success.insert(success.end(), failure.begin(), failure.end());
  // A member answers a transaction of guards alone from its own state, which may be stale.
  if (success.empty()) success.push_back(request_of(Read{}));
  return {{"compare", comparisons}, {"success", success}, {"failure", failure}};
}

Outcome outcome_of(const Json& response, std::size_t changes) {
  Outcome outcome{.held = response.value("succeeded", false),
                  .revision = number_in(response.at("header"), "revision")};
  const Json parts = response.value("responses", Json::array());
  for (std::size_t part = outcome.held ? changes : 0; part < parts.size(); ++part) {
    std::vector<Entry>& found = outcome.found.emplace_back();
    for (const Json& pair : parts[part].at("response_range").value("kvs", Json::array())) {
      found.push_back(entry_of(pair));
    }
  }
  return outcome;
}

Json watch_of(const std::string& prefix, Revision after) {
  return {{"create_request",
           {{"key", wire_key(prefix)},
            {"range_end", wire_end_of(prefix)},
            {"start_revision", std::to_string(after + 1)}}}};
}

std::vector<Entry> entries_of_events(const Json& watch_result) {
  std::vector<Entry> entries;
  for (const Json& event : watch_result.value("events", Json::array())) {
    entries.push_back(entry_of(event.at("kv")));
    entries.back().is_removed = event.value("type", "PUT") == "DELETE";
  }
  return entries;
}

}  // namespace airlock::cluster::etcd
