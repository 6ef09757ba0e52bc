#pragma once

#include "replay-tools/audit_format.hpp"
#include "replay-tools/log_query.hpp"
#include "replay-tools/playback.hpp"
#include "replay-tools/stored_record.hpp"

namespace airlock::replay {

/// Makes an export piece by piece, one chain after another. It checks each hash and each digest of
/// included output, and throws rather than sign damage. One thread at a time may use it.
class AuditExport {
 public:
  AuditExport(Archive archive, const AuditRequest& request, std::string private_key, Instant now);
  AuditExport(Archive archive, AuditRequest request, std::unique_ptr<AuditEncoder> encoder,
              Instant now);

  [[nodiscard]] bool is_finished() const { return finished_; }
  [[nodiscard]] std::uint64_t events() const { return events_; }

  /// Does a bounded amount of work, which waits for the disk. The piece may be empty.
  std::string next();

 private:
  /// The unbroken run of a chain's events that goes into the export.
  struct Run {
    Json description;
    std::uint64_t length = 0;    ///< Of the whole chain, when its turn came.
    std::uint64_t surveyed = 0;  ///< How far it has been searched for the period's events.
    std::uint64_t first = 0;
    std::uint64_t last = 0;
    std::uint64_t next = 0;  ///< Zero until the chain's line is written.
    std::string hash;        ///< Of the event before `next`.
  };

  void step();
  void take_next_chain();
  void survey();
  void write_chain();
  void write_event();
  void write_record(const Record& record, const Event& event);
  void begin_output(const Event& event);
  void write_output();
  void write_gap(const char* reason, std::uint64_t from, std::uint64_t to);

  Archive archive_;
  AuditRequest request_;
  std::unique_ptr<AuditEncoder> encoder_;
  std::string piece_;
  std::string sandbox_;
  std::optional<Run> run_;
  std::string session_;
  RecordReader record_reader_;
  std::optional<Recording> recording_;
  std::uint64_t chains_ = 0;
  std::uint64_t events_ = 0;
  bool finished_ = false;
};

}  // namespace airlock::replay
