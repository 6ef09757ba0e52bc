#include "guest/agent/agent.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "guest/agent/refusal.hpp"
#include "guest/agent/services.hpp"
#include "guest/agent/usage.hpp"
#include "guest/agent/wiping.hpp"

namespace airlock::guest {
namespace {

constexpr std::size_t postponed_bytes_max = 2 * protocol::payload_bytes_max_to_agent;

void set_wall_clock(const protocol::SetClock& request) {
  constexpr std::int64_t per_second = 1'000'000'000;
  const timespec now{.tv_sec = request.unix_nanoseconds / per_second,
                     .tv_nsec = request.unix_nanoseconds % per_second};
  check(clock_settime(CLOCK_REALTIME, &now), "set the clock");
}

/// Whether the request can change the guest. A Run with no command only follows a process.
bool is_work(std::string_view op, const nlohmann::json& request) {
  if (op == protocol::Run::op) return request.contains("argv") && !request["argv"].empty();
  return op == protocol::tool_op || op == protocol::Input::op || op == protocol::Connect::op;
}

}  // namespace

Agent::Agent(EventLoop& loop, Transport& transport, Descriptor disk, Systemd& systemd)
    : loop_(loop),
      systemd_(systemd),
      link_(transport),
      cgroups_(loop),
      disk_(std::move(disk)),
      recorder_(loop, link_, disk_),
      commands_(loop, link_, cgroups_, recorder_),
      disk_sync_(loop, link_, disk_),
      freezer_(loop, link_, disk_),
      pipes_(loop, link_),
      dialer_(loop, link_, pipes_) {}

void Agent::serve() {
  for (;;) {
    Clock::time_point deadline;
    try {
      deadline = run_once();
    } catch (const std::exception& error) {
      // Carry on: the guest dies if PID 1 exits, and a shortage of resources usually passes.
      report(error.what());
      deadline = Clock::now() + std::chrono::milliseconds(100);
    }
    if (std::exchange(has_read_variables_, false)) wipe_stack();
    loop_.wait(deadline);
  }
}

Clock::time_point Agent::run_once() {
  resume_postponed();
  const bool received = link_.receive(*this);
  const Clock::time_point deadline =
      std::min({commands_.advance(), dialer_.advance(), freezer_.advance()});
  // Commands and pipes alternate in going first, since either can fill the link.
  pipes_go_first_ = !pipes_go_first_;
  if (!pipes_go_first_) commands_.send_frames();
  const bool piped = pipes_.advance();
  if (pipes_go_first_) commands_.send_frames();
  const bool sent = link_.flush();
  cgroups_.tidy();
  const Clock::time_point record_deadline = recorder_.advance();
  return received || piped || sent ? at_once : std::min(deadline, record_deadline);
}

void Agent::on_opening() {
  greeted_ = false;
  postponed_.clear();
  postponed_bytes_ = 0;
  commands_.drop_streams();
  disk_sync_.drop_streams();
  freezer_.drop_streams();
  pipes_.drop_streams();
  dialer_.drop_streams();
  recorder_.queue().drop_streams();
}

void Agent::on_frame(const protocol::Frame& frame) {
  if (frame.type != protocol::FrameType::request && !postponed_.empty()) return postpone(frame);
  switch (frame.type) {
    case protocol::FrameType::request: try { handle_request(frame);
      } catch (const std::exception& error) {
        link_.refuse(frame.stream, refusal_for(error));
      }
      return;
    case protocol::FrameType::credit:
      pipes_.credit(frame.stream, protocol::decode_offset(frame.payload));
      return commands_.credit(frame.stream, protocol::decode_offset(frame.payload));
    case protocol::FrameType::cancel:
      commands_.cancel(frame.stream);
      pipes_.cancel(frame.stream);
      dialer_.cancel(frame.stream);
      freezer_.cancel(frame.stream);
      recorder_.queue().cancel(frame.stream);
      return disk_sync_.cancel(frame.stream);
    case protocol::FrameType::data: return pipes_.on_data(frame.stream, frame.payload);
    case protocol::FrameType::notice:
    case protocol::FrameType::result: throw protocol::Violation("a frame goes the wrong way");
  }
}

void Agent::handle_request(const protocol::Frame& frame) {
  const StreamId stream = frame.stream;
  const std::string_view payload = frame.payload;
  const std::size_t line_end = std::min(payload.find('\n'), payload.size());
  const std::string_view bytes = payload.substr(std::min(line_end + 1, payload.size()));
  const auto request = nlohmann::json::parse(payload.substr(0, line_end));
  const auto op = request.at("op").get<std::string>();
  if (const auto env = request.find("env"); env != request.end() && !env->empty()) {
    has_read_variables_ = true;
  }

  if (must_wait(op)) {
    if (postponed_bytes_ > postponed_bytes_max) throw Refused("exhausted", "the guest is frozen");
    return postpone(frame);
  }
  if (op == protocol::Hello::op) return handle_hello(frame, request.get<protocol::Hello>());
  if (!greeted_) throw Refused("invalid", "a link must begin with hello");

  if (is_work(op, request)) mark_.got_work = true;
  if (op == protocol::hold_op) return link_.hold(stream);
  if (op == protocol::MarkStep::op) return mark_step(stream, request.get<protocol::MarkStep>());
  if (op == protocol::ReadRecord::op) return read_record(stream, request);
  if (op == protocol::processes_op) return link_.succeed(stream, commands_.list());
  if (op == protocol::usage_op) return link_.succeed(stream, measure_usage());
  if (op == protocol::InputLength::op) {
    return link_.succeed(stream, commands_.input_length(request.get<protocol::InputLength>()));
  }

  // These requests send their own answer later, when they are done.
  if (op == protocol::Connect::op) return dialer_.dial(stream, request.get<protocol::Connect>());
  if (op == protocol::Run::op) return commands_.run(stream, request.get<protocol::Run>());
  if (op == protocol::tool_op) return open_tool(stream, request);
  if (op == protocol::AwaitRecord::op) return recorder_.queue().await(stream, request);
  if (op == protocol::sync_op) return disk_sync_.request(stream);
  if (op == protocol::freeze_op) return freezer_.freeze(stream);
  if (op == protocol::DiskWrites::op) return freezer_.list_writes(stream, request);
  if (op == protocol::FreeBlocks::op) return freezer_.list_free(stream, request);
  if (op == protocol::ThawDisk::op) return freezer_.thaw_disk(stream, request);
  if (op == protocol::Input::op) {
    return commands_.input(stream, request.get<protocol::Input>(), bytes);
  }

  obey(op, request);
  link_.succeed(stream);
}

void Agent::obey(const std::string& op, const nlohmann::json& request) {
  if (op == protocol::SetClock::op) {
    set_wall_clock(request.get<protocol::SetClock>());
  } else if (op == protocol::SetRecord::op) {
    recorder_.turn(request.get<protocol::SetRecord>().is_on);
  } else if (op == protocol::Signal::op) {
    commands_.signal(request.get<protocol::Signal>());
  } else if (op == protocol::Resize::op) {
    commands_.resize(request.get<protocol::Resize>());
  } else if (op == protocol::Forget::op) {
    commands_.forget(request.get<protocol::Forget>());
  } else if (op == protocol::EndCall::op) {
    pipes_.end_call(request.get<protocol::EndCall>());
  } else {
    throw Refused("unsupported", "this agent does not know the request " + in_quotes(op));
  }
}

// Whether a request must wait for a thaw. A new process would escape a freeze, and starting one
// reads files, which could block the loop on the frozen filesystem that only it can thaw.
bool Agent::must_wait(std::string_view op) const {
  if (postponed_.empty()) {
    return greeted_ && freezer_.holds_anything() &&
           (op == protocol::Run::op || op == protocol::tool_op);
  }
  constexpr std::array overtaking{protocol::Hello::op,       protocol::usage_op,
                                  protocol::sync_op,         protocol::freeze_op,
                                  protocol::DiskWrites::op,  protocol::FreeBlocks::op,
                                  protocol::ThawDisk::op,    protocol::hold_op,
                                  protocol::AwaitRecord::op, protocol::ReadRecord::op};
  return !greeted_ || std::ranges::find(overtaking, op) == overtaking.end();
}

void Agent::postpone(const protocol::Frame& frame) {
  postponed_.push_back(frame);
  postponed_bytes_ += sizeof frame + frame.payload.size();
}

void Agent::resume_postponed() {
  if (postponed_.empty() || freezer_.holds_anything()) return;
  postponed_bytes_ = 0;
  for (const protocol::Frame& frame : std::exchange(postponed_, {})) {
    try {
      on_frame(frame);
    } catch (const protocol::Violation& violation) {
      report(std::string("the host broke the protocol: ") + violation.what());
    }
  }
}

void Agent::open_tool(StreamId stream, const nlohmann::json& request) {
  const auto call = request.get<protocol::Call>();
  if (pipes_.resume(stream, call)) return;
  pipes_.require_room();
  Descriptor socket;
  recorder_.expect_tool(request.value("is_recorded", false));
  auto tool = std::make_unique<ToolProcess>(loop_, cgroups_, disk_, request, socket);
  pipes_.add(stream, std::move(socket), std::move(tool), call);
}

void Agent::read_record(StreamId stream, const protocol::ReadRecord& request) {
  if (request.freezes) freezer_.stop_processes();
  recorder_.gather();
  recorder_.queue().read(stream, request.from);
}

void Agent::mark_step(StreamId stream, const protocol::MarkStep& request) {
  for (const std::string& process : request.forget) commands_.forget({process});
  const bool is_new = !request.snapshot.empty() && request.snapshot != mark_.snapshot;
  mark_.paths_changed = recorder_.count_paths(is_new);
  mark_.next_entry = recorder_.queue().next_number();
  link_.succeed(stream, mark_);
  if (is_new) mark_ = {request.snapshot};
}

void Agent::handle_hello(const protocol::Frame& frame, const protocol::Hello& hello) {
  const int version = std::min(hello.newest, protocol::version_newest);
  if (version < std::max(hello.oldest, protocol::version_oldest)) {
    throw Refused("unsupported", "this agent speaks versions " +
                                     std::to_string(protocol::version_oldest) + " to " +
                                     std::to_string(protocol::version_newest) + " of the link");
  }
  identity_.reseed(hello.entropy);
  if (hello.server != server_ || hello.incarnation != identity_.incarnation()) pipes_.end_calls();
  server_ = hello.server;
  if (freezer_.has_frozen_a_process()) mark_.had_processes = true;
  freezer_.thaw_all();
  if (hello.incarnation != identity_.incarnation()) {
    if (freezer_.holds_disk()) {
      greeted_ = false;
      return postpone(frame);
    }
    commands_.begin_incarnation();
    recorder_.begin_incarnation();
  }
  const bool has_just_booted = identity_.incarnation().empty();
  const bool is_new = hello.incarnation != identity_.incarnation();
  identity_.adopt(hello);
  if (is_new && has_just_booted) {
    systemd_.start();
    if (start_template_services(cgroups_)) dialer_.expect_listeners();
  } else if (is_new) {
    systemd_.renew_journal();
  }
  greeted_ = true;
  link_.succeed(
      frame.stream,
      protocol::Welcome{
          .version = version, .keeps_calls = true, .takes_steps = true, .keeps_record = true});
}

}  // namespace airlock::guest
