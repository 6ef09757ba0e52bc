#include <fmt/core.h>

#include <boost/algorithm/string/trim.hpp>
#include <fstream>
#include <iostream>

#include "base/crypto.hpp"
#include "base/signature.hpp"
#include "cli/commands/history/history.hpp"
#include "cli/commands/history/open_archive.hpp"
#include "cli/terminal/terminal.hpp"
#include "cluster/alone/host_mirror.hpp"
#include "cluster/membership/identity.hpp"
#include "replay-tools/audit_export.hpp"
#include "replay-tools/audit_verifier.hpp"
#include "replay-tools/text.hpp"

namespace airlock::cli {
namespace {

constexpr std::size_t public_key_file_bytes_max = 16 * 1024;

std::ifstream open_for_reading(const std::string& path) {
  if (std::filesystem::is_directory(path))
    throw Failure(Errc::invalid_request, path + " is a folder");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw_system_failure("open " + path);
  return file;
}

std::optional<std::string> public_key_in(const std::string& text) {
  std::optional<std::string> bytes = from_hex(boost::trim_copy(text));
  return bytes && bytes->size() == ed25519::key_bytes ? bytes : ed25519::from_pem(text);
}

std::string read_public_key(const std::string& given) {
  if (const auto key = public_key_in(given)) return *key;
  std::ifstream file = open_for_reading(given);
  std::string text(public_key_file_bytes_max, 0);
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (const auto key = public_key_in(text)) return *key;
  throw Failure(Errc::invalid_request,
                given + " holds no Ed25519 public key; `airlock audit key` prints the server's");
}

}  // namespace

int export_audit(const AuditExportOptions& options) {
  replay::AuditRequest request{.tenant = options.tenant,
                               .period = period_of(options),
                               .with_output = options.output,
                               .as_csv = options.format == "csv"};
  if (!options.sandbox && !request.tenant && !request.period.is_bounded()) {
    throw Failure(Errc::invalid_request,
                  "say what to export: a SANDBOX, --tenant, --since or --until");
  }
  const OpenArchive opened(options.data_dir);
  if (options.sandbox) request.sandbox = opened.archive.find_sandbox(*options.sandbox);
  if (const auto node = cluster::read_identity(opened.data);
      node && !options.sandbox && !exists(cluster::HostMirror::folder_in(opened.data))) {
    request.node = node->name;
    complain("this holds only the sandboxes of the node " + node->name +
             "; GET /v1/audit has the whole cluster's");
  }
  replay::AuditExport audit(opened.archive, request, replay::audit_key_from(opened.data.read_key()),
                            present_time());
  while (!audit.is_finished()) write_bytes(audit.next());
  flush_standard_output();
  if (audit.events() == 0)
    complain("the export holds no event, since none fits what was asked for");
  return 0;
}

int verify_audit_file(const std::string& file, const std::optional<std::string>& key) {
  const std::string trusted = key ? read_public_key(*key) : "";
  std::ifstream input = file == "-" ? std::ifstream() : open_for_reading(file);
  Result<replay::AuditReport> outcome =
      attempt([&] { return replay::verify_audit(file == "-" ? std::cin : input); });
  if (const Error* error = outcome.error()) {
    throw Failure(error->code, fmt::format("{} does not verify: {}", file, error->message));
  }
  const replay::AuditReport& report = outcome.value();
  if (key && report.public_key != trusted) {
    throw Failure(Errc::invalid_request,
                  fmt::format("{} does not verify: it was signed with the key {}, and not with {}",
                              file, to_hex(report.public_key), to_hex(trusted)));
  }
  write_bytes(fmt::format("OK: {} events of {} sandboxes in {} lines, exported at {}\n",
                          report.events, report.chains - report.tenant_chains, report.lines,
                          replay::printable(report.exported_at)));
  if (report.partial_chains > 0) {
    write_bytes(
        fmt::format("Partial: of {} sandboxes or tenants, it holds only a period's events\n",
                    report.partial_chains));
  }
  if (!report.missing_nodes.empty()) {
    write_bytes(fmt::format("Partial: it lacks the sandboxes of nodes that were down: {}\n",
                            replay::printable(report.missing_nodes)));
  }
  if (!report.node.empty()) {
    write_bytes(
        fmt::format("Partial: of a cluster's sandboxes, it holds only those of the node {}\n",
                    replay::printable(report.node)));
  }
  write_bytes(
      key ? fmt::format("Origin proved: it was signed with the key {}\n", to_hex(trusted))
          : fmt::format("Origin NOT proved: it names its own key, {}, and whoever changed it "
                        "could have signed it anew. Pass the server's key with --key.\n",
                        to_hex(report.public_key)));
  flush_standard_output();
  return 0;
}

int print_audit_key(const std::string& data_dir) {
  const std::string secret = existing_data_directory(data_dir).read_key();
  write_bytes(ed25519::to_pem(ed25519::public_key_of(replay::audit_key_from(secret))));
  flush_standard_output();
  return 0;
}

}  // namespace airlock::cli
