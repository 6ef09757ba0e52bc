#include <fmt/core.h>

#include <thread>

#include "cli/client/api_client.hpp"
#include "cli/commands/history/history.hpp"
#include "cli/commands/history/open_archive.hpp"
#include "cluster/alone/host_mirror.hpp"
#include "cluster/membership/identity.hpp"
#include "events/log/log_folder.hpp"
#include "projections/projector.hpp"
#include "replay-tools/log_verifier.hpp"
#include "replay-tools/rebuild.hpp"
#include "replay-tools/repair.hpp"

namespace airlock::cli {
namespace {

constexpr Duration log_poll_interval{100};

// An event's time is taken before it is committed.
constexpr std::chrono::seconds commit_allowance{2};

std::uint64_t rebuild_without_server(const DataDirectory& data) {
  const File claim = data.claim();
  const std::unique_ptr<KeyValueStore> store = open_log(data);
  const EventLog log(*store, project);
  return replay::mend_projections(*store, log, data.scratch() / "projections");
}

// A node would take a chain that it has lost for one that retention has removed, and would remove
// the cluster's copy too.
void require_no_loss_in_cluster(const DataDirectory& data, const replay::SalvagedLog& salvaged) {
  const std::optional<cluster::NodeIdentity> node = cluster::read_identity(data);
  if (!node || !node->has_joined || (salvaged.events_lost == 0 && salvaged.events_kept > 0)) return;
  if (exists(cluster::HostMirror::folder_in(data))) {
    throw Failure(
        Errc::conflict,
        "the log has lost events, and the bucket has copies; keep this directory, end its VMs, "
        "and serve an empty one with --restore. If the bucket is gone for good, remove " +
            data.cluster().string() + " and repair again");
  }
  throw Failure(
      Errc::conflict,
      fmt::format("the log has lost events, and the cluster has copies of this node's "
                  "sandboxes; keep this directory, end its VMs, and run `airlock node "
                  "forget {}`. If that cluster is gone for good, remove {} and repair again",
                  node->name, data.cluster().string()));
}

std::string describe_repair(const replay::SalvagedLog& salvaged,
                            const std::optional<Path>& original) {
  std::string text = fmt::format("Repaired the log: {} events kept, {} lost\n",
                                 salvaged.events_kept, salvaged.events_lost);
  for (const std::string& sandbox : salvaged.cut_sandboxes) {
    text += "The history of " + sandbox + " is cut short\n";
  }
  if (original) text += "The damaged log is in " + original->string() + '\n';
  if (salvaged.events_lost > 0) {
    text += "The next start sets aside the files of the lost events, and names each in its log\n";
  }
  return text;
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
  // Do this first, since a running server may be adding to the log.
  const std::uint64_t acknowledged = acknowledged_position(DataDirectory(data_dir));
  const OpenArchive opened(data_dir);
  require_position(opened.data, *opened.store, acknowledged);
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
           {report.outputs_expired, "Outputs that retention, a purge or a redaction has removed"},
           {report.events_removed, "Events that retention, a move or a repair has removed"},
           {report.citations_of_removed,
            "Citations of a chain that retention, a move or a repair has removed"}}) {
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

int repair_event_log(const std::string& data_dir) {
  const DataDirectory data(data_dir);
  data.require_own();
  const File claim = data.claim();
  remove_path(data.addresses());  // Or clients would think that the last server still runs.
  if (const std::optional<std::string> damage = replay::find_log_damage(data)) {
    write_bytes("Found that " + *damage + '\n');
    const replay::SalvagedLog salvaged = replay::salvage_log(data);
    require_no_loss_in_cluster(data, salvaged);
    write_bytes(describe_repair(salvaged, replay::install_log(data, salvaged, present_time())));
  } else {
    write_bytes("The log is whole, and has been left as it is\n");
  }
  flush_standard_output();
  return 0;
}

}  // namespace airlock::cli
