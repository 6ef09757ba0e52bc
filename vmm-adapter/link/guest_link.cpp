#include "vmm-adapter/link/guest_link.hpp"

#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>

#include "base/crypto.hpp"
#include "base/run_on.hpp"
#include "events/reason_codes.hpp"
#include "guest/protocol/steps.hpp"
#include "vmm-adapter/link/link_inbox.hpp"
#include "vmm-adapter/link/pipe_table.hpp"

namespace airlock {
namespace {

using protocol::FrameType;

// Past this the link is not read until the store has caught up.
constexpr std::size_t held_output_bytes_max = 2 * protocol::output_window_bytes;
// Only the VMM's greeting and the echoes of earlier openings can precede that of a held link.
constexpr std::size_t echo_bytes_max = 4096;

/// Fills `start` up to a marker with random digits.
std::string new_marker(const std::string& start = {}) {
  return start + to_hex(random_bytes((protocol::marker_bytes - start.size()) / 2));
}

Task<void> exchange_opening(UnixSocket& socket, std::string marker) try {
  const std::string opening = protocol::encode_opening(marker);
  co_await asio::async_write(socket, asio::buffer(opening), asio::use_awaitable);
  std::string echo;
  co_await asio::async_read_until(socket, asio::dynamic_buffer(echo, echo_bytes_max), marker,
                                  asio::use_awaitable);
} catch (const boost::system::system_error& error) {
  if (error.code() == asio::error::operation_aborted) throw;
  throw Failure(Errc::link_lost, "the link to the guest was cut");
}

const std::string& name_of_this_server() {
  static const std::string name = to_hex(random_bytes(16));
  return name;
}

class GuestLink;

/// One request on a link, from its first frame until it is dropped.
class LinkStream final : public ProcessStream {
 public:
  LinkStream(std::shared_ptr<GuestLink> link, std::string request,
             std::optional<std::uint64_t> offset, bool then_holds = false);
  LinkStream(const LinkStream&) = delete;
  LinkStream& operator=(const LinkStream&) = delete;
  ~LinkStream() override;

  Task<int> started() override;
  [[nodiscard]] bool has_only_exit() const override { return inbox_.has_only_exit(); }
  Task<ProcessProgress> next() override;
  void acknowledge(std::uint64_t offset) override;
  Task<Json> answer();

 private:
  friend GuestLink;
  Task<void> wait_for_frame();

  std::shared_ptr<GuestLink> link_;
  std::uint32_t number_;
  LinkInbox inbox_;
  Condition changed_;
};

class GuestLink final : public Guest, public std::enable_shared_from_this<GuestLink> {
 public:
  explicit GuestLink(const Executor& io)
      : socket_(std::make_shared<LinkSocket>(marker_)),
        pipes_(std::make_shared<PipeTable>(io, socket_)),
        changed_(io) {}

  void open(UnixSocket socket) {
    socket_->serve(std::move(socket), {std::bind_front(take_on_io_thread, weak_from_this()),
                                       std::bind_front(notify_of_change, weak_from_this())});
  }

  std::unique_ptr<ProcessStream> run(const protocol::Run& request) override {
    ++*work_;
    return open_stream(protocol::Run::op, request, {}, request.offset);
  }

  std::unique_ptr<GuestPipe> open_pipe(std::string_view op, Json fields) override {
    const protocol::Frame request = pipe_request(op, std::move(fields));
    std::unique_ptr<LinkPipe> pipe = pipes_->make(request.stream);
    pipes_->open(*pipe, request);
    return pipe;
  }

  BulkPipe open_bulk_pipe(const Runtime& runtime, std::string_view op, Json fields) override {
    if (!bulk_pipes_ && !is_open()) return Guest::open_bulk_pipe(runtime, op, std::move(fields));
    protocol::Frame request = pipe_request(op, std::move(fields));
    if (!bulk_pipes_) move_to(runtime.data_thread());
    const Executor thread = bulk_pipes_->thread();
    const std::shared_ptr<LinkPipe> pipe(
        bulk_pipes_->make(request.stream).release(),
        [thread, counted = bulk_users_](LinkPipe* dropped) {
          asio::post(thread, [last = std::unique_ptr<LinkPipe>(dropped)] {});
        });
    post(thread, [pipes = bulk_pipes_, pipe, request = std::move(request)] {
      pipes->open(*pipe, request);
    });
    return {thread, pipe};
  }

  [[nodiscard]] bool keeps_calls() const override { return keeps_calls_; }
  [[nodiscard]] bool knows_steps() const override { return knows_steps_; }
  [[nodiscard]] bool keeps_record() const override { return keeps_record_; }

  Task<void> greet(Identity identity) {
    const Json welcome = co_await Guest::call(protocol::Hello{.incarnation = identity.incarnation,
                                                              .host_name = identity.host_name,
                                                              .machine_id = identity.machine_id,
                                                              .entropy = to_hex(random_bytes(32)),
                                                              .server = name_of_this_server()});
    const Json version = welcome.is_object() ? welcome.value("version", Json()) : Json();
    if (!version.is_number_integer() || version < protocol::version_oldest ||
        version > protocol::version_newest) {
      throw failure_from(
          reason_of(Death::guest_protocol_violation, "the guest's agent speaks no known protocol"));
    }
    keeps_calls_ = welcome.value("keeps_calls", Json()) == true;
    knows_steps_ = welcome.value("takes_steps", Json()) == true;
    keeps_record_ = welcome.value("keeps_record", Json()) == true;
    const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
    co_await Guest::call(protocol::SetClock{now.count()});
  }

  Task<void> hold() override try {
    if (!knows_steps_) co_return;
    LinkStream stream(shared_from_this(), encode_request(protocol::hold_op, Json::object(), {}),
                      std::nullopt, true);
    co_await stream.answer();
    socket_->detach();
  } catch (const std::exception&) {
    close();
    throw;
  }

  [[nodiscard]] bool is_held() const override { return socket_->is_held(); }
  [[nodiscard]] bool needs_running_vm() const override {
    return !knows_steps_ && bulk_users_.use_count() > 1;
  }
  [[nodiscard]] std::uint64_t work_count() const override { return *work_; }

  Task<void> resume(UnixSocket socket, Identity identity) {
    co_await exchange_opening(socket, new_marker(marker_.substr(0, protocol::link_name_bytes)));
    try {
      socket_->attach(std::move(socket));
      co_await greet(std::move(identity));
    } catch (const std::exception&) {
      close();  // Without a hello, the guest's processes would stay frozen.
      throw;
    }
  }

  Task<Json> call(std::string_view op, Json fields, std::string attachment) override {
    if (op == protocol::Input::op || op == protocol::Signal::op) ++*work_;
    const auto stream = open_stream(op, std::move(fields), attachment, std::nullopt);
    co_return co_await stream->answer();
  }

  void close() override {
    socket_->close();
    notify_of_change(weak_from_this());
  }

  [[nodiscard]] bool is_open() const override { return socket_->is_open(); }

  Task<std::optional<std::string>> closed() override {
    co_await changed_.until([this] { return !is_open(); });
    co_return socket_->violation();
  }

 private:
  friend LinkStream;
  /// The socket must not keep the link, whose last owner has to be on the I/O thread.
  using WeakLink = std::weak_ptr<GuestLink>;
  using Frames = std::vector<protocol::Frame>;
  using Counter = std::shared_ptr<std::atomic<std::uint64_t>>;

  std::unique_ptr<LinkStream> open_stream(std::string_view op, Json fields,
                                          std::string_view attachment,
                                          std::optional<std::uint64_t> offset) {
    return std::make_unique<LinkStream>(shared_from_this(),
                                        encode_request(op, std::move(fields), attachment), offset);
  }

  std::string encode_request(std::string_view op, Json fields, std::string_view attachment) const {
    fields["op"] = op;
    std::string request = (to_text(fields) + '\n').append(attachment);
    if (request.size() > protocol::payload_bytes_max_to_agent) {
      throw Failure(Errc::invalid_request, "the request is too large for the guest");
    }
    if (!socket_->has_room_for_requests()) {
      throw Failure(Errc::rate_limited, "the guest is not keeping up with its requests");
    }
    return request;
  }

  protocol::Frame pipe_request(std::string_view op, Json fields) {
    std::string request = encode_request(op, std::move(fields), {});
    ++*work_;
    return {FrameType::request, ++last_stream_, std::move(request)};
  }

  /// Only now do commands' frames pay for a trip between threads, so most guests' never do.
  void move_to(const Executor& thread) {
    bulk_pipes_ = std::make_shared<PipeTable>(thread, socket_);
    const Executor io = pipes_->thread();
    const auto on_change = [pipes = bulk_pipes_, io, link = weak_from_this()] {
      pipes->on_link_changed();
      post(io, std::bind_front(notify_of_change, link));
    };
    socket_->move_to(
        thread, {std::bind_front(take_on_data_thread, bulk_pipes_, work_, io, weak_from_this()),
                 on_change});
  }

  static Task<void> take_on_io_thread(WeakLink weak, protocol::HostDecoder& decoder) {
    const std::shared_ptr<GuestLink> link = weak.lock();
    if (!link) co_return;
    while (const std::optional<protocol::Frame> frame = decoder.next()) link->deliver(*frame);
    co_await link->room_for_output();
  }

  static Task<void> take_on_data_thread(std::shared_ptr<PipeTable> pipes, Counter work, Executor io,
                                        WeakLink link, protocol::HostDecoder& decoder) {
    Frames others;
    while (std::optional<protocol::Frame> frame = decoder.next()) {
      if (pipes->deliver(*frame)) {
        ++*work;
      } else {
        others.push_back(std::move(*frame));
      }
    }
    if (!others.empty()) co_await run_on(io, take_from_data_thread(link, std::move(others)));
  }

  static Task<void> take_from_data_thread(WeakLink weak, Frames frames) {
    const std::shared_ptr<GuestLink> link = weak.lock();
    if (!link) co_return;
    for (const protocol::Frame& frame : frames) link->deliver(frame);
    co_await link->room_for_output();
  }

  Task<void> room_for_output() {
    while (is_open() && held_output_bytes_ > held_output_bytes_max) co_await changed_.wait();
  }

  static void notify_of_change(const WeakLink& weak) {
    const std::shared_ptr<GuestLink> link = weak.lock();
    if (!link) return;
    link->changed_.notify();
    link->pipes_->on_link_changed();
    for (const auto& [number, stream] : link->streams_) stream->changed_.notify();
  }

  void deliver(const protocol::Frame& frame) {
    if (pipes_->deliver(frame)) {
      ++*work_;
      return;
    }
    const auto found = streams_.find(frame.stream);
    if (found == streams_.end()) {
      if (frame.stream > last_stream_) throw protocol::Violation("a frame is on an unknown stream");
      return;  // The frame was sent before the guest saw our cancellation.
    }
    LinkStream& stream = *found->second;
    if (stream.inbox_.pid()) ++*work_;
    const std::size_t held_before = stream.inbox_.held_bytes();
    stream.inbox_.receive(frame);
    held_output_bytes_ += stream.inbox_.held_bytes() - held_before;
    stream.changed_.notify();
  }

  void release_output(std::size_t bytes) {
    if (held_output_bytes_ > held_output_bytes_max) changed_.notify();
    held_output_bytes_ -= bytes;
  }

  std::string marker_ = new_marker();
  std::shared_ptr<LinkSocket> socket_;
  std::shared_ptr<PipeTable> pipes_;
  std::shared_ptr<PipeTable> bulk_pipes_;  ///< Null until a data thread serves the socket.
  Condition changed_;
  std::map<std::uint32_t, LinkStream*> streams_;
  Counter work_ = std::make_shared<std::atomic<std::uint64_t>>();
  std::shared_ptr<bool> bulk_users_ = std::make_shared<bool>();  ///< Each bulk pipe has a copy.
  std::uint32_t last_stream_ = 0;
  bool keeps_calls_ = false;
  bool knows_steps_ = false;
  bool keeps_record_ = false;
  std::size_t held_output_bytes_ = 0;
};

LinkStream::LinkStream(std::shared_ptr<GuestLink> link, std::string request,
                       std::optional<std::uint64_t> offset, bool then_holds)
    : link_(std::move(link)),
      number_(++link_->last_stream_),
      inbox_(offset),
      changed_(link_->pipes_->thread()) {
  link_->streams_.emplace(number_, this);
  link_->socket_->send({FrameType::request, number_, std::move(request)}, then_holds);
}

// NOLINTNEXTLINE(bugprone-exception-escape): sending throws only when memory has run out.
LinkStream::~LinkStream() {
  link_->streams_.erase(number_);
  link_->release_output(inbox_.held_bytes());
  if (!inbox_.ended()) link_->socket_->send({FrameType::cancel, number_, {}});
}

Task<void> LinkStream::wait_for_frame() {
  link_->socket_->require_open();
  co_await changed_.wait();
}

Task<int> LinkStream::started() {
  while (!inbox_.pid()) {
    if (inbox_.ended()) std::ignore = inbox_.answer();
    co_await wait_for_frame();
  }
  co_return *inbox_.pid();
}

Task<ProcessProgress> LinkStream::next() {
  while (!inbox_.has_output() && !inbox_.ended()) co_await wait_for_frame();
  link_->release_output(inbox_.held_bytes());
  co_return inbox_.take_progress();
}

void LinkStream::acknowledge(std::uint64_t offset) {
  inbox_.credit(offset);
  if (!inbox_.ended())
    link_->socket_->send({FrameType::credit, number_, protocol::encode_offset(offset)});
}

Task<Json> LinkStream::answer() {
  while (!inbox_.ended()) co_await wait_for_frame();
  co_return inbox_.answer();
}

}  // namespace

Task<std::shared_ptr<Guest>> open_guest_link(UnixSocket socket, Identity identity) {
  const auto link = std::make_shared<GuestLink>(socket.get_executor());
  link->open(std::move(socket));
  // The link's streams keep it alive, so users get a handle whose last copy closes it.
  const std::shared_ptr<Guest> guest(link.get(), [link](Guest* /*link*/) { link->close(); });
  co_await link->greet(std::move(identity));
  co_return guest;
}

void MachineLink::close_unless_held() {
  const std::shared_ptr<Guest> guest = guest_.lock();
  if (guest && !guest->is_held()) guest->close();
}

Task<std::shared_ptr<Guest>> MachineLink::open(UnixSocket socket, Identity identity) {
  std::shared_ptr<Guest> guest = guest_.lock();
  if (guest && guest->is_held()) {
    co_await dynamic_cast<GuestLink&>(*guest).resume(std::move(socket), std::move(identity));
  } else {
    guest_ = guest = co_await open_guest_link(std::move(socket), std::move(identity));
  }
  co_return guest;
}

}  // namespace airlock
