#pragma once

#include "service/files/file_requests.hpp"
#include "vmm-adapter/link/guest.hpp"

namespace airlock {

class ChangeAttempt;
class ResumablePipe;
struct Viewer;

/// One run of a file tool in a guest, across pauses, captures and suspends. It keeps the sandbox in
/// use while bytes move, and gives up on a guest that makes no progress. Dropping it aborts the
/// tool.
class FileToolCall {
 public:
  /// Wakes the sandbox if its policy allows. It begins `change`, if there is one.
  static Task<std::shared_ptr<FileToolCall>> open(const RequestContext& context, FileScope scope,
                                                  std::string tool, Json fields,
                                                  ChangeAttempt* change = nullptr);

  FileToolCall(const RequestContext& context, FileScope scope, std::shared_ptr<ResumablePipe> pipe);
  FileToolCall(const RequestContext& context, FileScope scope, std::shared_ptr<Viewer> viewer,
               const Json& request);

  Task<Json> opened();
  /// The tool's next output. Empty once the tool has succeeded.
  Task<std::string> read();
  /// Reads whole lines from a tool that may be silent for long. It does not keep the sandbox awake.
  Task<std::string> await_lines();
  Task<void> write(std::string bytes);
  /// Ends the input, and returns all the output of a tool that succeeds.
  Task<std::string> finish();

  /// Adds to the sandbox's history, under the name of the tool's user.
  Task<void> record(FilesAccessed access, Events companions = {}) const;
  /// Like record(), but the guest keeps its answer for a retry.
  Task<void> record_unsettled(FilesAccessed access, Events companions = {}) const;

 private:
  template <class T>
  Task<T> step(Task<T> task);

  const RequestContext& context_;
  FileScope scope_;
  std::shared_ptr<Viewer> viewer_;  ///< Null if the tool runs in the sandbox itself.
  std::shared_ptr<GuestPipe> pipe_;
  Instant used_at_;
  std::string unfinished_line_;
};

/// Takes the extent that the tool announces, and records `access`.
Task<Download> begin_download(std::shared_ptr<FileToolCall> call, FilesAccessed access);

/// Reads at least one whole line, or nothing at the end. It may be cancelled and called again.
Task<std::string> read_whole_lines(GuestPipe& pipe, std::string& unfinished_line);

/// A refusal of a tool as a client should see it.
Failure file_failure(Error error);

Failure malformed_answer();

/// A guest's JSON as a `Record`, or else malformed_answer().
template <class Record>
Record record_from(const Json& json) {
  Result<Record> record = attempt([&] { return json.get<Record>(); });
  if (!json.is_object() || record.error() != nullptr) throw malformed_answer();
  return std::move(record.value());
}

/// Removes the first line from a guest's `text`, which must have one, and parses it.
Json take_json_line(std::string_view& text);

template <class Record>
Record only_record(std::string_view answer) {
  return record_from<Record>(take_json_line(answer));
}

template <class Record>
std::vector<Record> records_from(std::string_view lines) {
  constexpr std::size_t records_max = 100'000;
  std::vector<Record> records;
  while (!lines.empty()) {
    if (records.size() == records_max) throw malformed_answer();
    records.push_back(record_from<Record>(take_json_line(lines)));
  }
  return records;
}

}  // namespace airlock
