#pragma once

#include "cluster/clients/coordinator.hpp"

/// How tenants, tokens, templates, pools and use are written in etcd: as JSON objects with a
/// version.
namespace airlock::cluster {

inline constexpr int shared_value_version = 1;

inline std::string to_shared_value(Json object) {
  object["version"] = shared_value_version;
  return to_text(object);
}

template <class Value>
Value from_shared_value(const Entry& entry) {
  const Json object = Json::parse(entry.value, nullptr, false);
  const std::string what = "etcd's key " + entry.key;
  if (!object.is_object()) throw Failure(Errc::failed_precondition, what + " is damaged");
  require_known_version(what, object.value("version", 0), shared_value_version);
  return object.get<Value>();
}

}  // namespace airlock::cluster
