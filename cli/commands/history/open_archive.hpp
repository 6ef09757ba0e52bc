#pragma once

#include <cstdio>

#include "cli/commands/history/history.hpp"
#include "events/log/rocks_store.hpp"
#include "replay-tools/log_query.hpp"

/// What the commands that read the log share.
namespace airlock::cli {

/// Throws unless a server has written a log there.
DataDirectory existing_data_directory(const std::string& path);

/// A data directory's history, as it was when this was made or `store` last caught up.
struct OpenArchive {
  explicit OpenArchive(const std::string& data_dir);

  DataDirectory data;
  std::unique_ptr<StoreFollower> store;
  EventLog log;
  replay::Archive archive;
};

Instant present_time();
/// A time, or an age such as `5m`.
Instant parse_time_or_age(const std::string& text);
replay::Period period_of(const HistoryScope& scope);

/// These throw if the stream fails, and end the process as SIGPIPE would if its reader has gone.
void write_bytes(std::string_view bytes, std::FILE* stream = stdout);
void flush_standard_output();

}  // namespace airlock::cli
