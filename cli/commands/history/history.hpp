#pragma once

#include <optional>
#include <string>
#include <vector>

/// The commands that read a data directory's log. Each returns the exit status, or throws.
namespace airlock::cli {

/// The event filters that `log` and `audit export` share.
struct HistoryScope {
  std::string data_dir;
  std::optional<std::string> sandbox;
  std::optional<std::string> since;
  std::optional<std::string> until;
};

struct EventLogOptions : HistoryScope {
  std::optional<std::string> operation;
  std::optional<std::string> request_id;
  std::vector<std::string> types;
  bool follow = false;
  bool json = false;
};

struct ReplayOptions {
  std::string data_dir;
  std::string sandbox;
  std::optional<std::string> at;
  std::optional<std::string> session;
  std::optional<double> speed;
  bool asciicast = false;
  bool all = false;
  bool json = false;
};

struct AuditExportOptions : HistoryScope {
  std::optional<std::string> tenant;
  bool output = false;
  std::string format = "jsonl";
};

int print_event_log(const EventLogOptions& options);
int verify_event_log(const std::string& data_dir);
int rebuild_event_log(const std::string& data_dir);
int repair_event_log(const std::string& data_dir);

int replay_sandbox(const ReplayOptions& options);

int export_audit(const AuditExportOptions& options);
/// `file` may be `-`. `key` is a file, or 64 hex digits.
int verify_audit_file(const std::string& file, const std::optional<std::string>& key);
int print_audit_key(const std::string& data_dir);

}  // namespace airlock::cli
