#include "service/files/file_tool_call.hpp"

#include "actors/runners/record_collector.hpp"
#include "base/untrusted_json.hpp"
#include "events/sandbox_status.hpp"
#include "service/access/access_records.hpp"
#include "service/files/change_attempt.hpp"
#include "service/files/resumable_pipe.hpp"
#include "service/files/viewers.hpp"
#include "service/internals.hpp"

namespace airlock {
namespace {

// Long enough to sync or remove a large tree.
constexpr std::chrono::minutes tool_timeout{5};
constexpr std::chrono::milliseconds tool_use_interval{500};
constexpr std::size_t tool_answer_bytes_max = 48 * 1024 * 1024;
constexpr std::size_t tool_line_bytes_max = 128 * 1024;

/// A call can wait minutes for a sleeping guest, and must stop sending once its token has ended.
void require_callers_token(const RequestContext& context, const FileScope& scope) {
  const TokenTable& tokens = context.services.access.tokens();
  if (const ApiToken* token = tokens.named(scope.caller.cause.principal)) {
    tokens.require_good(*token);
  }
}

/// Holds the guest to the length that it announced, which the client has been told.
Task<std::string> next_of_download(std::shared_ptr<FileToolCall> call,
                                   std::optional<std::uint64_t>& left) {
  std::string bytes = co_await call->read();
  if (left) {
    if (bytes.size() > *left || (bytes.empty() && *left > 0)) throw malformed_answer();
    *left -= bytes.size();
  }
  co_return bytes;
}

}  // namespace

Task<std::shared_ptr<FileToolCall>> FileToolCall::open(const RequestContext& context,
                                                       FileScope scope, std::string tool,
                                                       Json fields, ChangeAttempt* change) {
  Sandbox sandbox = co_await context.sandboxes.get(scope.caller, scope.sandbox);
  fields["tool"] = scope.as_root ? "root_" + tool : tool;
  if (sandbox.spec.keeps_volume) fields["in_volume"] = true;
  if (scope.step || (scope.reads_resting_disk && !is_running(sandbox))) {
    if (scope.step && sandbox.steps.numbered(scope.step) == nullptr)
      sandbox = co_await context.sandboxes.with_steps_taken(scope.caller, scope.sandbox);
    std::shared_ptr<Viewer> viewer = co_await context.viewers.open(std::move(sandbox), scope.step);
    require_callers_token(context, scope);
    if (!scope.user) scope.user = viewer->user;
    fields["user"] = *scope.user;
    co_return std::make_shared<FileToolCall>(context, std::move(scope), std::move(viewer), fields);
  }
  co_await context.sandboxes.use(scope.caller.cause, scope.sandbox, Activity::access);
  const GuestAccess access = co_await context.services.runtime.clock.within(
      SandboxRequests::guest_timeout, context.runners.guest_of(scope.sandbox), guest_not_ready());
  if (!access.guest) throw Failure(sandbox_not_running(access.sandbox));
  require_callers_token(context, scope);
  if (!scope.user) scope.user = access.sandbox.provision->user;
  fields["user"] = *scope.user;
  fields["is_recorded"] = is_recorded(context.services, access.sandbox);
  if (change != nullptr) co_await change->begin(access);
  auto pipe =
      std::make_shared<ResumablePipe>(context.services.runtime, context.runners, access,
                                      std::move(fields), change != nullptr ? change->once() : "");
  co_return std::make_shared<FileToolCall>(context, std::move(scope), std::move(pipe));
}

FileToolCall::FileToolCall(const RequestContext& context, FileScope scope,
                           std::shared_ptr<ResumablePipe> pipe)
    : context_(context),
      scope_(std::move(scope)),
      pipe_(std::move(pipe)),
      used_at_(context.services.runtime.clock.now()) {}

FileToolCall::FileToolCall(const RequestContext& context, FileScope scope,
                           std::shared_ptr<Viewer> viewer, const Json& request)
    : context_(context),
      scope_(std::move(scope)),
      viewer_(std::move(viewer)),
      pipe_(viewer_->guest->open_pipe(protocol::tool_op, request)) {}

template <class T>
Task<T> FileToolCall::step(Task<T> task) {
  Clock& clock = context_.services.runtime.clock;
  if (!viewer_ && clock.now() > used_at_ + tool_use_interval) {
    used_at_ = clock.now();
    const UseSandbox use{Activity::access,
                         context_.services.new_id_within(scope_.sandbox, id_prefix::operation)};
    // A refusal is no reason to stop: a paused guest goes on with its tool once it is resumed.
    co_await error_from(
        discard(context_.services.entities.submit(scope_.sandbox, use, scope_.caller.cause)));
  }
  try {
    co_return co_await clock.within(
        tool_timeout, std::move(task),
        {Errc::not_ready,
         "the sandbox has slept, or made no progress with the files, for 5 minutes"});
  } catch (const Failure& failure) {
    throw file_failure(failure.error());
  }
}

Task<Json> FileToolCall::opened() { return step(pipe_->opened()); }

Task<std::string> FileToolCall::read() { return step(pipe_->read()); }

Task<std::string> FileToolCall::await_lines() { return read_whole_lines(*pipe_, unfinished_line_); }

Task<void> FileToolCall::write(std::string bytes) {
  co_await step(pipe_->write(std::move(bytes)));
  require_callers_token(context_, scope_);
}

Task<std::string> FileToolCall::finish() {
  co_await step(pipe_->finish());
  std::string answer;
  for (std::string part; !(part = co_await read()).empty(); answer += part) {
    if (answer.size() + part.size() <= tool_answer_bytes_max) continue;
    throw Failure(Errc::invalid_request, "the answer would be over 48 MiB; ask for less");
  }
  co_await step(pipe_->result());
  co_return answer;
}

Task<void> FileToolCall::record(FilesAccessed access, Events companions) const {
  co_await record_unsettled(std::move(access), std::move(companions));
  if (auto* resumable = dynamic_cast<ResumablePipe*>(pipe_.get())) resumable->note_recorded();
}

Task<void> FileToolCall::record_unsettled(FilesAccessed access, Events companions) const {
  access.user = *scope_.user;
  if (scope_.step) access.steps = {*scope_.step};
  co_await context_.services.entities.submit(scope_.sandbox, std::move(access), scope_.caller.cause,
                                             std::move(companions));
}

Task<Download> begin_download(std::shared_ptr<FileToolCall> call, FilesAccessed access) {
  const auto extent = record_from<FileExtent>(co_await call->opened());
  std::optional<std::uint64_t> left;
  if (extent.size) {
    if (extent.offset > *extent.size || extent.length > *extent.size - extent.offset) {
      throw malformed_answer();
    }
    left = access.bytes = extent.length;
  }
  // Record the access first, so that no byte leaves without a record.
  co_await call->record(std::move(access));
  co_return Download{extent, [call, left]() mutable { return next_of_download(call, left); }};
}

Task<std::string> read_whole_lines(GuestPipe& pipe, std::string& unfinished_line) {
  for (;;) {
    const std::string bytes = co_await pipe.read();
    if (bytes.empty()) co_return bytes;
    std::string lines = unfinished_line + bytes;
    const std::size_t whole = lines.rfind('\n') + 1;
    unfinished_line = lines.substr(whole);
    if (unfinished_line.size() > tool_line_bytes_max) throw malformed_answer();
    lines.resize(whole);
    if (whole > 0) co_return lines;
  }
}

Failure file_failure(Error error) {
  if (error.code == Errc::not_found) error.details.push_back({"resource", "path"});
  return Failure(std::move(error));
}

Failure malformed_answer() {
  return {Errc::internal, "the guest's answer about its files has the wrong shape"};
}

Json take_json_line(std::string_view& text) {
  const std::size_t end = text.find('\n');
  if (end > tool_line_bytes_max) throw malformed_answer();
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end + 1);
  try {
    return parse_untrusted_json(line);
  } catch (const Failure&) {
    throw malformed_answer();
  }
}

}  // namespace airlock
