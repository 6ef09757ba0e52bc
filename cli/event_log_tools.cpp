#include <fmt/core.h>

#include <thread>

#include "cli/api_client.hpp"
#include "cli/history.hpp"
#include "cli/open_archive.hpp"
#include "projections/projector.hpp"
#include "replay-tools/log_verifier.hpp"
#include "replay-tools/rebuild.hpp"

namespace airlock::cli {
namespace {

constexpr Duration log_poll_interval{100};

// An event's time is taken before it is committed.
constexpr std::chrono::seconds commit_allowance{2};

std::uint64_t rebuild_without_server(const DataDirectory& data) {
  const File claim = data.claim();
  const std::unique_ptr<KeyValueStore> store = open_rocks_store(data.log());
  const EventLog log(*store, project);
  return replay::mend_projections(*store, log, data.scratch() / "projections");
}

}  // namespace

int print_event_log(const EventLogOptions& options) {
  const OpenArchive opened(options.data_dir);
  replay::LogFilter filter{.operation = options.operation,
                           .request_id = options.request_id,
                           .types = options.types,
                           .period = period_of(options)};
  if (options.sandbox) filter.sandbox = opened.archive.find_sandbox(*options.sandbox);
  replay::LogQuery query(opened.archive, filter);
  for (;;) {
    query.read_on([&](const Record& record, const Event& event) {
      write_bytes(options.json ? replay::json_line(record, event)
                               : replay::readable_line(record, event));
    });
    flush_standard_output();
    const std::optional<Instant>& until = filter.period.until;
    if (!options.follow || (until && present_time() > *until + commit_allowance)) return 0;
    std::this_thread::sleep_for(log_poll_interval);
    opened.store->catch_up();
  }
}

int verify_event_log(const std::string& data_dir) {
  const OpenArchive opened(data_dir);
  replay::LogReport report = replay::verify_log(opened.archive);
  // Retention may have removed output since the log was opened. Real damage stays where it is.
  for (std::optional<std::string> earlier;
       report.is_in_output && report.fault != earlier && opened.data.is_claimed();) {
    earlier = report.fault;
    opened.store->catch_up();
    report = replay::verify_log(opened.archive);
  }
  if (report.fault) throw Failure(Errc::internal, "the log is damaged: " + *report.fault);

  write_bytes(
      fmt::format("OK: {} events in {} chains, {} digests of output, {} citations of a parent\n",
                  report.events, report.chains, report.outputs, report.citations));
  for (const auto& [count, what] : std::initializer_list<std::pair<std::uint64_t, const char*>>{
           {report.outputs_shortened, "Outputs checked without their oldest part, which is gone"},
           {report.outputs_expired, "Outputs that retention has removed"},
           {report.events_removed, "Events that retention or a move has removed"},
           {report.citations_of_removed,
            "Citations of a chain that retention or a move has removed"}}) {
    if (count > 0) write_bytes(fmt::format("{}: {}\n", what, count));
  }
  flush_standard_output();
  return 0;
}

int rebuild_event_log(const std::string& data_dir) {
  const DataDirectory data = existing_data_directory(data_dir);
  std::uint64_t mended = 0;
  if (data.is_claimed()) {
    ApiClient client(require_server(data), nullptr);
    mended = client.call({"POST", "/admin/api/v1/log/rebuild"}).at("mended");
  } else {
    mended = rebuild_without_server(data);
  }
  write_bytes(fmt::format("Rebuilt the projections; {} entries differed\n", mended));
  flush_standard_output();
  return 0;
}

}  // namespace airlock::cli
