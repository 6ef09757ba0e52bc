#include "replay-tools/audit_verifier.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "base/signature.hpp"
#include "events/access.hpp"
#include "replay-tools/archive.hpp"
#include "replay-tools/audit_format.hpp"

namespace airlock::replay {
namespace {

class AuditVerifier {
 public:
  AuditReport run(std::istream& input) {
    while (read_line(input)) {
      try {
        check_line();
      } catch (const Json::exception& /*quotes the line*/) {
        reject("is not a well-formed line of an audit export");
      }
      previous_line_ = sha256(line_);
    }
    if (!report_.public_key.empty()) return report_;
    throw Failure(
        Errc::invalid_request,
        report_.lines == 0
            ? "the file is empty"
            : fmt::format("the file is cut off: no manifest follows line {}", report_.lines));
  }

 private:
  [[noreturn]] void reject(std::string_view why) const {
    throw Failure(Errc::invalid_request, fmt::format("line {} {}", report_.lines, why));
  }

  bool read_line(std::istream& input) {
    constexpr int end = std::char_traits<char>::eof();
    std::streambuf& bytes = *input.rdbuf();
    if (bytes.sgetc() == end) return false;
    ++report_.lines;
    line_.clear();
    for (int byte = bytes.sbumpc(); byte != '\n'; byte = bytes.sbumpc()) {
      if (byte == end) reject("is cut off: it has no line end");
      if (line_.size() == audit_line_bytes_max) reject("is longer than any line of an export");
      line_ += static_cast<char>(byte);
    }
    return true;
  }

  /// Names what editors, shells and transfers do to a file without being asked.
  void check_form() const {
    if (line_.starts_with("time,")) reject("starts a CSV export, which has no signature");
    if (line_.starts_with("\xef\xbb\xbf") || line_.starts_with("\xff\xfe")) {
      reject("starts with a byte order mark: the file was saved again in another encoding");
    }
    if (line_.ends_with('\r')) {
      reject("ends in CRLF, where an export has LF; convert the file back, as with dos2unix");
    }
  }

  void check_line() {
    if (!report_.public_key.empty()) reject("was added after the manifest");
    check_form();
    // Nothing deeper is looked at, and a forged line could nest without end.
    const Json fields =
        Json::parse(line_, [](int depth, auto /*event*/, Json& /*value*/) { return depth <= 1; });
    const std::string kind = fields.at("kind");
    if (report_.lines == 1) check_header(fields);
    if (fields.at("previous_line") != to_hex(previous_line_)) {
      reject(
          "does not follow the line before it: one of the two was changed, or lines were dropped, "
          "added or moved");
    }
    if (kind == "event") return check_event(fields);
    if (kind == "chain") return check_chain(fields);
    if (kind == "manifest") return check_manifest(fields);
    constexpr std::array others{"output", "output_gap", "record", "record_gap"};
    if (report_.lines > 1 && std::ranges::count(others, kind) == 0) reject("is of no known kind");
  }

  void check_header(const Json& fields) {
    if (fields.at("kind") != "header" || fields.value("format", "") != audit_format_name) {
      reject("is not the header of an audit export");
    }
    require_known_version("the export", fields.at("version"), audit_format_version);
    report_.exported_at = fields.at("exported_at");
    const Json scope = Json::parse(line_, [](int depth, auto /*event*/, Json& /*value*/) {
                         return depth <= 2;
                       }).value("scope", Json());
    if (scope.contains("node")) report_.node = scope.at("node");
    if (scope.contains("missing_nodes")) report_.missing_nodes = scope.at("missing_nodes");
  }

  [[nodiscard]] std::string bytes_of(std::string_view hex, std::size_t size) const {
    const std::string bytes = from_hex(hex).value_or("");
    if (bytes.size() != size || to_hex(bytes) != hex)
      reject("has a malformed hash, key or signature");
    return bytes;
  }

  void require_chain_complete() const {
    if (link_ != last_link_) reject(fmt::format("comes before link {} of {}", link_ + 1, sandbox_));
  }

  void check_chain(const Json& fields) {
    require_chain_complete();
    sandbox_ = fields.at("sandbox");
    link_ = fields.at("first_link").get<std::uint64_t>() - 1;
    last_link_ = fields.at("last_link");
    hash_ = bytes_of(fields.at("previous_hash").get<std::string>(), sha256_bytes);
    if (link_ == 0 && hash_ != hash_before_chain()) reject("has a hash before its first link");
    ++report_.chains;
    if (sandbox_.starts_with(tenant_stream_prefix)) ++report_.tenant_chains;
    if (link_ > 0 || fields.at("links") != last_link_) ++report_.partial_chains;
  }

  void check_event(const Json& fields) {
    ++link_;
    if (link_ > last_link_ || fields.at("sandbox") != sandbox_ || fields.at("link") != link_) {
      reject("is not the next event of its chain");
    }
    const std::size_t member = line_.find(hash_member);
    const std::size_t digits = member + hash_member.size();
    const std::size_t stored = digits + 2 * sha256_bytes + 2;
    if (member == std::string::npos || stored > line_.size()) reject("has no hash");
    hash_ = sha256(hash_ + '{' + line_.substr(stored));
    if (line_.substr(digits, 2 * sha256_bytes) != to_hex(hash_)) {
      reject("was changed: its event does not have the hash that it states");
    }
    if (fields.contains("typed_text") &&
        fields.at("text_sha256") != to_hex(sha256(fields.at("typed_text").get<std::string>()))) {
      reject("was changed: its text does not have the digest that its event states");
    }
    ++report_.events;
  }

  void check_manifest(const Json& fields) {
    require_chain_complete();
    const std::string hex = fields.at("signature");
    const std::string ending = fmt::format("{}{}\"}}", signature_member, hex);
    const std::string key =
        bytes_of(fields.at("public_key").get<std::string>(), ed25519::key_bytes);
    if (!line_.ends_with(ending) ||
        !ed25519::verifies(key, line_.substr(0, line_.size() - ending.size()),
                           bytes_of(hex, ed25519::signature_bytes))) {
      reject("is a manifest that its signature does not fit: the export was changed");
    }
    if (fields.at("lines") != report_.lines - 1 || fields.at("chains") != report_.chains ||
        fields.at("events") != report_.events) {
      reject("is a manifest with other counts than the file has");
    }
    report_.public_key = key;
  }

  AuditReport report_;
  std::string line_;
  std::string previous_line_ = hash_before_chain();
  std::string sandbox_;
  std::string hash_;
  std::uint64_t link_ = 0;
  std::uint64_t last_link_ = 0;
};

}  // namespace

AuditReport verify_audit(std::istream& input) { return AuditVerifier().run(input); }

}  // namespace airlock::replay
