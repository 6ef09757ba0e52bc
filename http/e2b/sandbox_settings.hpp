#pragma once

#include "events/sandbox_spec.hpp"
#include "http/field.hpp"

namespace airlock::http::e2b {

// E2B states no limits. These leave a variable as much as Linux does.
inline constexpr MapLimits variables_limits{1024, 256, 127 * 1024, 256 * 1024};
inline constexpr MapLimits labels_limits{256, 256, 32 * 1024, 64 * 1024};

/// Reads a timeout in whole seconds. If it is absent, returns the SDKs' default.
Duration read_timeout(const Field& timeout);

std::optional<std::int64_t> read_retention_ms(const Field& seconds);

/// The lifetime and idle policy that the body of a create asks for.
void read_lifecycle(const Field& body, SandboxSpec& spec);

/// From `cpuCount` and `memoryMB`.
RequestedSize read_machine_size(const Field& body);

/// The SDKs encode each key and value, then the list of pairs, and then the query.
std::map<std::string, std::string> read_metadata_filter(const std::string& text);

inline bool read_flag(const Field& flag, bool otherwise) {
  return flag ? flag.boolean() : otherwise;
}

}  // namespace airlock::http::e2b
