#include "replay-tools/audit_format.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "base/signature.hpp"
#include "replay-tools/archive.hpp"
#include "replay-tools/summary.hpp"
#include "replay-tools/text.hpp"

namespace airlock::replay {
namespace {

class SigningEncoder final : public AuditEncoder {
 public:
  explicit SigningEncoder(std::string private_key) : private_key_(std::move(private_key)) {}

  std::string line(std::string_view kind, const Json& fields) override {
    return close(open(kind, fields) + '}');
  }

  std::string event(const Record& record, const Event& event, std::uint64_t /*link*/) override {
    Json fields{{"summary", summarize(event)}};
    if (!record.typed_text.empty()) fields["typed_text"] = record.typed_text;
    return close(fmt::format("{}{}{}\",{}", open("event", fields), hash_member, to_hex(record.hash),
                             std::string_view(record.bytes).substr(1)));
  }

  std::string manifest(Json fields) override {
    fields["lines"] = lines_;
    fields["algorithm"] = "Ed25519";
    fields["public_key"] = to_hex(ed25519::public_key_of(private_key_));
    const std::string signed_part = open("manifest", fields);
    return close(fmt::format("{}{}{}\"}}", signed_part, signature_member,
                             to_hex(ed25519::sign(private_key_, signed_part))));
  }

 private:
  /// An object that lacks its closing brace.
  [[nodiscard]] std::string open(std::string_view kind, const Json& fields) const {
    const std::string members = to_text(fields);
    return fmt::format(R"({{"kind":"{}",{},"previous_line":"{}")", kind,
                       std::string_view(members).substr(1, members.size() - 2),
                       to_hex(previous_line_));
  }

  std::string close(std::string text) {
    previous_line_ = sha256(text);
    ++lines_;
    return std::move(text) + '\n';
  }

  std::string private_key_;
  std::string previous_line_ = hash_before_chain();
  std::uint64_t lines_ = 0;
};

class CsvEncoder final : public AuditEncoder {
 public:
  std::string line(std::string_view kind, const Json& fields) override {
    if (kind == "header") {
      return "time,tenant,sandbox,link,type,stream,principal,request_id,summary,data,hash\r\n";
    }
    if (kind == "chain") {
      tenant_ = fields.at("tenant");
      sandbox_ = fields.at("sandbox");
      return "";
    }
    Json rest = fields;
    for (const char* shown : {"time", "session", "text"}) rest.erase(shown);
    return row({fields.value("time", ""), tenant_, sandbox_, "", kind, fields.value("session", ""),
                "", "", fields.value("text", ""), to_text(rest), ""});
  }

  std::string event(const Record& record, const Event& event, std::uint64_t link) override {
    return row({format_instant(event.time), tenant_, sandbox_, std::to_string(link), event.type,
                event.stream, event.cause.principal, event.cause.request_id, summarize(event),
                event.data.dump(-1, ' ', true), to_hex(record.hash)});
  }

  std::string manifest(Json /*fields*/) override { return ""; }

 private:
  static std::string row(std::initializer_list<std::string_view> cells) {
    std::string text;
    for (const auto cell : cells) text.append(text.empty() ? "" : ",").append(csv_field(cell));
    return text + "\r\n";
  }

  std::string tenant_;
  std::string sandbox_;
};

}  // namespace

std::string audit_key_from(std::string_view secret) { return hmac_sha256(secret, "audit signing"); }

std::unique_ptr<AuditEncoder> make_signing_encoder(std::string private_key) {
  return std::make_unique<SigningEncoder>(std::move(private_key));
}

std::unique_ptr<AuditEncoder> make_csv_encoder() { return std::make_unique<CsvEncoder>(); }

}  // namespace airlock::replay
