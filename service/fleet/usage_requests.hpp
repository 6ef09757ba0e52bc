#pragma once

#include "events/selection.hpp"
#include "service/caller.hpp"
#include "service/request_context.hpp"

namespace airlock {

struct LiveUsage {
  UsageTotals totals;
  std::int64_t memory_bytes = 0;  ///< What its VM holds now.
};

struct UsageQuery {
  std::vector<std::string> tenants;
  SandboxSelection selection;
  Instant since;
  std::optional<Instant> until;
  /// Each is tenant, sandbox, template, hour, day or month, or label_grouping and a key.
  std::vector<std::string> groupings;
};
BOOST_DESCRIBE_STRUCT(UsageQuery, (), (tenants, selection, since, until, groupings))

inline constexpr std::string_view label_grouping = "label:";

struct UsageSum {
  UsageTotals totals;
  std::int64_t sandboxes = 0;
};
BOOST_DESCRIBE_STRUCT(UsageSum, (), (totals, sandboxes))

/// By a value for each of the query's groupings. A label that is lacking has none.
using UsageReport = std::map<std::vector<std::optional<std::string>>, UsageSum>;

/// What sandboxes have cost, also deleted ones. Refusals are thrown.
class UsageRequests {
 public:
  static constexpr std::size_t groups_max = 100'000;

  explicit UsageRequests(const RequestContext& context) : context_(context) {}

  Task<LiveUsage> of_sandbox(Caller caller, std::string id) const;
  /// Over all nodes, as JSON or CSV. It checks no rights, and neither does the next.
  Task<std::string> report_as_text(UsageQuery query, bool as_csv) const;
  Task<UsageReport> report_of_this_node(UsageQuery query) const;

 private:
  RequestContext context_;
};

}  // namespace airlock
