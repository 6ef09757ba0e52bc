#pragma once

#include "replay-tools/audit_export.hpp"

/// One export from the logs of several nodes. Each node checks its own chains, and relays what it
/// would write to the one that encodes and signs it all.
namespace airlock::replay {

/// It writes no header and no manifest.
std::unique_ptr<AuditEncoder> make_relaying_encoder();

/// One thread at a time may use it.
class AuditAssembly {
 public:
  AuditAssembly(const AuditRequest& request, std::string private_key, Instant now);

  [[nodiscard]] bool is_finished() const { return finished_; }

  /// The export's next piece, which may be empty, from whole relayed lines. Empty input ends
  /// the export.
  std::string next(std::string_view relayed);

 private:
  std::string encode(const Json& relayed);

  std::unique_ptr<AuditEncoder> encoder_;
  std::string header_;
  std::uint64_t chains_ = 0;
  std::uint64_t events_ = 0;
  bool finished_ = false;
};

}  // namespace airlock::replay
