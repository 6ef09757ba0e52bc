// The part of FileRequests that follows changes.

#include "actors/runners/runners.hpp"
#include "service/files/file_tool_call.hpp"
#include "service/internals.hpp"

namespace airlock {

struct StartedWatcher {
  std::string id;
};
BOOST_DESCRIBE_STRUCT(StartedWatcher, (), (id))

namespace {

constexpr std::array default_exclude_globs{".git", "node_modules", "__pycache__", ".cache",
                                           ".venv"};

std::vector<FolderEvent> folder_events_from(std::string_view lines) {
  std::vector<FolderEvent> events = records_from<FolderEvent>(lines);
  if (std::ranges::count(events, ChangeKind::lost, &FolderEvent::kind) == 0) return events;
  throw Failure(Errc::rate_limited,
                "the watch overflowed, and some events are lost; list the directory again, and "
                "read events more often or watch less");
}

Task<std::vector<FolderEvent>> next_folder_events(std::shared_ptr<FileToolCall> call) {
  co_return folder_events_from(co_await call->await_lines());
}

ModifiedFiles modified_files_from(std::string_view lines) {
  auto state = record_from<TrackingState>(take_json_line(lines));
  return {std::move(state), records_from<ModifiedFile>(lines)};
}

/// A watch in one incarnation of a guest, which it begins again on each new link.
class FileWatch {
 public:
  FileWatch(Runners& runners, const Sandbox& sandbox, const SessionTarget& target)
      : runners_(runners),
        sandbox_(sandbox.id),
        incarnation_(sandbox.incarnation),
        fields_{{"tool", "watch"},
                {"user", target.user.value_or(sandbox.provision->user)},
                {"path", target.path},
                {"recursive", target.recursive}} {}

  /// False if the incarnation has ended.
  Task<bool> arm() {
    if (!pipe_) {
      const GuestAccess access = co_await runners_.guest_of(sandbox_, incarnation_);
      if (!access.guest) co_return false;
      pipe_ = access.guest->open_pipe(protocol::tool_op, fields_);
      unfinished_line_.clear();
    }
    co_await pipe_->opened();
    armed_ = true;
    co_return true;
  }

  Task<std::vector<FileChange>> next() {
    for (;;) {
      try {
        if (armed_) co_return co_await read_changes();
        co_return std::vector<FileChange>(co_await arm() ? 1 : 0, {.kind = ChangeKind::lost});
      } catch (const Failure& failure) {
        if (failure.code() != Errc::link_lost) throw file_failure(failure.error());
      }
      armed_ = false;
      pipe_.reset();
    }
  }

  [[nodiscard]] const Json& fields() const { return fields_; }

 private:
  Task<std::vector<FileChange>> read_changes() {
    co_return records_from<FileChange>(co_await read_whole_lines(*pipe_, unfinished_line_));
  }

  Runners& runners_;
  std::string sandbox_;
  std::string incarnation_;
  Json fields_;
  std::unique_ptr<GuestPipe> pipe_;
  bool armed_ = false;
  std::string unfinished_line_;
};

}  // namespace

Task<TrackingState> FileRequests::enable_tracking(FileScope scope, TrackingSpec spec) const {
  if (spec.use_default_excludes) {
    std::ranges::copy(default_exclude_globs, std::back_inserter(spec.exclude_globs));
  }
  co_return only_record<TrackingState>(co_await run(std::move(scope),
                                                    {"changes_enable", spec.roots},
                                                    {{"roots", spec.roots},
                                                     {"include_globs", spec.include_globs},
                                                     {"exclude_globs", spec.exclude_globs}}));
}

Task<void> FileRequests::disable_tracking(FileScope scope) const {
  co_await run(std::move(scope), {"changes_disable"}, Json::object());
}

Task<ModifiedFiles> FileRequests::modified(FileScope scope, ChangeQuery query) const {
  Json asked = Json::object();
  if (query.window) asked["window_ms"] = query.window->count();
  if (query.since) asked["since_ms"] = query.since->time_since_epoch().count();
  if (query.cursor) asked["cursor"] = *query.cursor;
  const auto call =
      co_await FileToolCall::open(context_, std::move(scope), "modified", {{"query", asked}});
  const std::string answer = co_await call->finish();
  co_return co_await context_.services.on_pool([&] { return modified_files_from(answer); });
}

Task<NextChanges> FileRequests::watch(Cause cause, Session session) const {
  const Sandbox sandbox = co_await context_.sandboxes.use(cause, session.sandbox, Activity::access);
  const auto watch = std::make_shared<FileWatch>(context_.runners, sandbox, *session.target);
  const auto arm = [&]() -> Task<void> {
    if (!co_await watch->arm()) throw Failure(guest_not_ready());
  };
  const std::optional<Error> error = co_await error_from(context_.services.runtime.clock.within(
      SandboxRequests::guest_timeout, arm(), guest_not_ready()));
  if (error) throw file_failure(*error);
  const FilesAccessed access{"watch", {session.target->path}, watch->fields().at("user")};
  co_await context_.services.entities.submit(session.sandbox, access, std::move(cause));
  co_return NextChanges([watch] { return watch->next(); });
}

Task<NextFolderEvents> FileRequests::watch(FileScope scope, FolderWatchSpec spec) const {
  const auto call = co_await FileToolCall::open(context_, std::move(scope), "watch", spec);
  co_await call->opened();
  co_await call->record({"watch", {spec.path}});
  co_return NextFolderEvents([call] { return next_folder_events(call); });
}

Task<std::string> FileRequests::start_watcher(FileScope scope, FolderWatchSpec spec) const {
  co_return only_record<StartedWatcher>(
      co_await run(std::move(scope), {"watcher_start", {spec.path}}, spec))
      .id;
}

Task<std::vector<FolderEvent>> FileRequests::poll_watcher(FileScope scope, std::string id) const {
  const auto call =
      co_await FileToolCall::open(context_, std::move(scope), "watcher_poll", {{"id", id}});
  const std::string answer = co_await call->finish();
  if (answer.empty()) co_return std::vector<FolderEvent>();
  co_await call->record({"watcher_poll"});
  co_return co_await context_.services.on_pool([&] { return folder_events_from(answer); });
}

Task<void> FileRequests::stop_watcher(FileScope scope, std::string id) const {
  co_await run(std::move(scope), {"watcher_stop"}, {{"id", id}});
}

}  // namespace airlock
