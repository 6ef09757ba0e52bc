#include "replay-tools/audit_relay.hpp"

#include "base/crypto.hpp"

namespace airlock::replay {
namespace {

class RelayingEncoder final : public AuditEncoder {
 public:
  std::string line(std::string_view kind, const Json& fields) override {
    return kind == "header" ? "" : to_text({{"kind", kind}, {"fields", fields}}) + '\n';
  }

  std::string event(const Record& record, const Event& /*event*/, std::uint64_t link) override {
    return line("event", {{"link", link},
                          {"hash", to_hex(record.hash)},
                          {"base64", to_base64(record.bytes)},
                          {"typed_text", record.typed_text}});
  }

  std::string manifest(Json /*fields*/) override { return ""; }
};

}  // namespace

std::unique_ptr<AuditEncoder> make_relaying_encoder() {
  return std::make_unique<RelayingEncoder>();
}

AuditAssembly::AuditAssembly(const AuditRequest& request, std::string private_key, Instant now)
    : encoder_(request.encoder(std::move(private_key))),
      header_(encoder_->line("header", request.header(now))) {}

std::string AuditAssembly::encode(const Json& relayed) {
  const std::string kind = relayed.at("kind");
  const Json& fields = relayed.at("fields");
  if (kind == "chain") ++chains_;
  if (kind != "event") return encoder_->line(kind, fields);
  ++events_;
  const Record record{.hash = from_hex(fields.at("hash").get<std::string>()).value(),
                      .bytes = from_base64(fields.at("base64").get<std::string>()).value(),
                      .typed_text = fields.value("typed_text", "")};
  return encoder_->event(record, record.event(), fields.at("link"));
}

std::string AuditAssembly::next(std::string_view relayed) {
  std::string piece = std::exchange(header_, {});
  finished_ = relayed.empty();
  if (finished_) return piece + encoder_->manifest({{"chains", chains_}, {"events", events_}});
  while (!relayed.empty()) {
    const std::string_view line = relayed.substr(0, relayed.find('\n'));
    piece += encode(Json::parse(line));
    relayed.remove_prefix(std::min(line.size() + 1, relayed.size()));
  }
  return piece;
}

}  // namespace airlock::replay
