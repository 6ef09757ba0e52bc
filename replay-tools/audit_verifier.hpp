#pragma once

#include <cstdint>
#include <istream>
#include <string>

namespace airlock::replay {

inline constexpr std::size_t audit_line_bytes_max = 64 * 1024 * 1024;

struct AuditReport {
  std::uint64_t lines = 0;
  std::uint64_t chains = 0;
  std::uint64_t tenant_chains = 0;   ///< The rest are sandboxes'.
  std::uint64_t partial_chains = 0;  ///< Those of which a period has left events out.
  std::uint64_t events = 0;
  std::string exported_at;
  std::string node;           ///< Set if it was made from the log of one node of a cluster.
  std::string missing_nodes;  ///< Those of a cluster that did not answer, with commas.
  std::string public_key;     ///< The one that signed. Anyone can make a key, so compare it.
};

/// Throws Failure, with the number of the first bad line, unless the export is whole and unchanged
/// since it was signed. It holds one line at a time.
AuditReport verify_audit(std::istream& input);

}  // namespace airlock::replay
