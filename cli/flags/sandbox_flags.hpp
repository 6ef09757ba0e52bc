#pragma once

#include "base/json.hpp"

namespace CLI {
class App;
}

/// Flags that describe sandboxes, and that several commands share.
namespace airlock::cli {

class SandboxNames;

struct SizeFlags {
  std::optional<int> vcpu;
  std::optional<std::uint64_t> memory_mib;
  std::optional<int> disk_mib;
  bool operator==(const SizeFlags&) const = default;
};
void add_size_flags(CLI::App& command, SizeFlags& flags);
/// For a create's body.
Json size_fields(const SizeFlags& flags);

/// `mounts` gets the entries of a create's `volumes`, and stays null without the flag.
void add_volume_flag(CLI::App& command, Json& mounts);

/// Each is KEY=VALUE, or KEY for an empty value.
Json metadata_from_flags(const std::vector<std::string>& labels);

struct FilterFlags {
  std::vector<std::string> labels;
  std::vector<std::string> states;
  std::optional<std::string> template_name;
  std::optional<std::string> parent;
  std::optional<std::string> volume;

  [[nodiscard]] bool is_empty() const {
    return labels.empty() && states.empty() && !template_name && !parent && !volume;
  }
};
void add_filter_flags(CLI::App& command, FilterFlags& flags, bool with_states = true);
/// Query parameters, each after an ampersand.
std::string filter_query(const FilterFlags& flags, SandboxNames& names);
std::string list_parameter(const char* name, const std::vector<std::string>& items);

}  // namespace airlock::cli
