#pragma once

#include <memory>

#include "events/log/event_log.hpp"

/// The lines of an audit export. docs/reference/audit.md describes them for those who verify one.
namespace airlock::replay {

inline constexpr std::string_view audit_format_name = "airlock-audit";
inline constexpr int audit_format_version = 1;

/// In an event's line, the stored event follows this, the hash, and `",`.
inline constexpr std::string_view hash_member = R"(,"hash":")";
/// In the manifest, this ends what is signed.
inline constexpr std::string_view signature_member = R"(,"signature":")";

/// The private key that signs exports, from the data directory's secret.
std::string audit_key_from(std::string_view secret);

/// Writes what an export holds. Each call returns whole lines, or nothing.
class AuditEncoder {
 public:
  virtual ~AuditEncoder() = default;
  /// `kind` is header, chain, output or output_gap.
  virtual std::string line(std::string_view kind, const Json& fields) = 0;
  virtual std::string event(const Record& record, const Event& event, std::uint64_t link) = 0;
  virtual std::string manifest(Json fields) = 0;
};

std::unique_ptr<AuditEncoder> make_signing_encoder(std::string private_key);
/// For spreadsheets. It has no manifest.
std::unique_ptr<AuditEncoder> make_csv_encoder();

}  // namespace airlock::replay
