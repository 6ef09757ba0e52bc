#pragma once

#include "service/request_context.hpp"

namespace airlock {

struct RecordQuery {
  std::optional<std::string> session;  ///< Only what descends from its command.
  std::uint64_t from = 0;              ///< An entry's number.
  std::uint64_t until = UINT64_MAX;
};

/// Reading a sandbox's record, also after its end. Refusals are thrown.
class RecordRequests {
 public:
  explicit RecordRequests(const RequestContext& context) : context_(context) {}

  /// Oldest first within each source.
  Task<Page<Json>> entries(Caller caller, std::string sandbox, RecordQuery query,
                           PageRequest page) const;
  /// Stores what a running guest has not handed over yet, and returns the sandbox as it is then.
  Task<Sandbox> catch_up(Caller caller, std::string sandbox) const;

 private:
  const RequestContext& context_;
};

/// Erases one source's entries, or all. Repeat it after a crash.
Task<void> erase_record(const Services& services, std::string sandbox, RecordErased what,
                        Cause cause);

}  // namespace airlock
