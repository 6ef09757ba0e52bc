#include "guest/agent/agent.hpp"

#include <fcntl.h>

#include <algorithm>
#include <ctime>

#include "guest/agent/refusal.hpp"
#include "guest/agent/services.hpp"
#include "guest/agent/usage.hpp"

namespace airlock::guest {
namespace {

void set_wall_clock(const protocol::SetClock& request) {
  constexpr std::int64_t per_second = 1'000'000'000;
  const timespec now{.tv_sec = request.unix_nanoseconds / per_second,
                     .tv_nsec = request.unix_nanoseconds % per_second};
  check(clock_settime(CLOCK_REALTIME, &now), "set the clock");
}

}  // namespace

Agent::Agent(EventLoop& loop, Transport& transport, Descriptor disk)
    : loop_(loop),
      link_(transport),
      cgroups_(loop),
      commands_(loop, link_, cgroups_),
      disk_(check(fcntl(disk.number(), F_DUPFD_CLOEXEC, 0), "keep the disk open")),
      disk_sync_(loop, link_, std::move(disk)),
      pipes_(loop, link_),
      dialer_(loop, link_, pipes_) {}

void Agent::serve() {
  for (;;) {
    Clock::time_point deadline;
    try {
      deadline = take_turn();
    } catch (const std::exception& error) {
      // The end of PID 1 is the end of the guest, and a shortage usually passes.
      report(error.what());
      deadline = Clock::now() + std::chrono::milliseconds(100);
    }
    loop_.wait(deadline);
  }
}

Clock::time_point Agent::take_turn() {
  const bool received = link_.receive(*this);
  const Clock::time_point deadline = std::min(commands_.advance(), dialer_.advance());
  // They take turns to go first, since either can fill the link.
  pipes_go_first_ = !pipes_go_first_;
  if (!pipes_go_first_) commands_.send_frames();
  const bool piped = pipes_.advance();
  if (pipes_go_first_) commands_.send_frames();
  const bool sent = link_.flush();
  cgroups_.tidy();
  return received || piped || sent ? at_once : deadline;
}

void Agent::on_opening() {
  greeted_ = false;
  commands_.drop_streams();
  disk_sync_.drop_streams();
  pipes_.drop_streams();
  dialer_.drop_streams();
}

void Agent::on_frame(const protocol::Frame& frame) {
  switch (frame.type) {
    case protocol::FrameType::request: try { handle_request(frame.stream, frame.payload);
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
      return disk_sync_.cancel(frame.stream);
    case protocol::FrameType::data: return pipes_.on_data(frame.stream, frame.payload);
    case protocol::FrameType::notice:
    case protocol::FrameType::result: throw protocol::Violation("a frame goes the wrong way");
  }
}

void Agent::handle_request(StreamId stream, std::string_view payload) {
  const std::size_t line_end = std::min(payload.find('\n'), payload.size());
  const std::string_view bytes = payload.substr(std::min(line_end + 1, payload.size()));
  const auto request = nlohmann::json::parse(payload.substr(0, line_end));
  const auto op = request.at("op").get<std::string>();

  if (op == protocol::Hello::op)
    return link_.succeed(stream, greet(request.get<protocol::Hello>()));
  if (!greeted_) throw Refused("invalid", "a link must begin with hello");

  if (op == protocol::processes_op) return link_.succeed(stream, commands_.list());
  if (op == protocol::usage_op) return link_.succeed(stream, measure_usage());
  if (op == protocol::InputLength::op) {
    return link_.succeed(stream, commands_.input_length(request.get<protocol::InputLength>()));
  }

  // These answer when they are done.
  if (op == protocol::Connect::op) return dialer_.dial(stream, request.get<protocol::Connect>());
  if (op == protocol::Run::op) return commands_.run(stream, request.get<protocol::Run>());
  if (op == protocol::tool_op) return open_tool(stream, request);
  if (op == protocol::sync_op) return disk_sync_.request(stream);
  if (op == protocol::Input::op) {
    return commands_.input(stream, request.get<protocol::Input>(), bytes);
  }

  if (op == protocol::SetClock::op) {
    set_wall_clock(request.get<protocol::SetClock>());
  } else if (op == protocol::Signal::op) {
    commands_.signal(request.get<protocol::Signal>());
  } else if (op == protocol::Resize::op) {
    commands_.resize(request.get<protocol::Resize>());
  } else if (op == protocol::Forget::op) {
    commands_.forget(request.get<protocol::Forget>());
  } else {
    throw Refused("unsupported", "this agent does not know the request " + in_quotes(op));
  }
  link_.succeed(stream);
}

void Agent::open_tool(StreamId stream, const nlohmann::json& request) {
  pipes_.require_room();
  Descriptor socket;
  auto tool = std::make_unique<ToolProcess>(loop_, cgroups_, disk_, request, socket);
  pipes_.add(stream, std::move(socket), std::move(tool));
}

protocol::Welcome Agent::greet(const protocol::Hello& hello) {
  const int version = std::min(hello.newest, protocol::version_newest);
  if (version < std::max(hello.oldest, protocol::version_oldest)) {
    throw Refused("unsupported", "this agent speaks versions " +
                                     std::to_string(protocol::version_oldest) + " to " +
                                     std::to_string(protocol::version_newest) + " of the link");
  }
  if (hello.incarnation != identity_.incarnation()) commands_.begin_incarnation();
  const bool has_just_booted = identity_.incarnation().empty();
  identity_.adopt(hello);
  if (has_just_booted && !hello.incarnation.empty() && start_template_services(cgroups_)) {
    dialer_.expect_listeners();
  }
  greeted_ = true;
  return {version};
}

}  // namespace airlock::guest
