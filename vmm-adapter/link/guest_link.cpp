#include "vmm-adapter/link/guest_link.hpp"

#include <boost/asio/write.hpp>

#include "base/crypto.hpp"
#include "events/reason_codes.hpp"
#include "vmm-adapter/link/link_inbox.hpp"
#include "vmm-adapter/link/link_pipe.hpp"

namespace airlock {
namespace {

using protocol::FrameType;

constexpr std::size_t link_read_bytes = 128 * 1024;
// Past this the link is not read until the store has caught up.
constexpr std::size_t held_output_bytes_max = 2 * protocol::output_window_bytes;
// Past this new requests are refused, so that a guest that stops reading costs no more.
constexpr std::size_t unsent_bytes_max = 16 * 1024 * 1024;

// Past this many unsent bytes pipes wait, so that they never bring a link near the limit above.
constexpr std::size_t unsent_bytes_for_pipes_max = 1024 * 1024;

const std::string& name_of_this_server() {
  static const std::string name = to_hex(random_bytes(16));
  return name;
}

class GuestLink;

/// One request on a link, from its first frame until it is dropped.
class LinkStream final : public ProcessStream {
 public:
  LinkStream(std::shared_ptr<GuestLink> link, std::string request,
             std::optional<std::uint64_t> offset);
  LinkStream(const LinkStream&) = delete;
  LinkStream& operator=(const LinkStream&) = delete;
  ~LinkStream() override;

  Task<int> started() override;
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
  explicit GuestLink(UnixSocket socket)
      : socket_(std::move(socket)), changed_(socket_.get_executor()) {}

  void open() {
    const std::string marker = to_hex(random_bytes(protocol::marker_bytes / 2));
    unsent_ = protocol::encode_opening(marker);
    socket_.non_blocking(true);
    spawn(socket_.get_executor(), read_frames(shared_from_this(), marker));
  }

  std::unique_ptr<ProcessStream> run(const protocol::Run& request) override {
    return open_stream(protocol::Run::op, request, {}, request.offset);
  }

  std::unique_ptr<GuestPipe> open_pipe(std::string_view op, Json fields) override {
    std::string request = encode_request(op, std::move(fields), {});
    const std::uint32_t number = ++last_stream_;
    auto pipe = std::make_unique<LinkPipe>(socket_.get_executor(),
                                           std::make_unique<PipeLine>(shared_from_this(), number));
    pipes_.emplace(number, pipe.get());
    send({FrameType::request, number, std::move(request)});
    return pipe;
  }

  [[nodiscard]] bool keeps_calls() const override { return keeps_calls_; }
  void take_welcome(const Json& welcome) {
    keeps_calls_ = welcome.value("keeps_calls", Json()) == true;
  }

  Task<Json> call(std::string_view op, Json fields, std::string attachment) override {
    const auto stream = open_stream(op, std::move(fields), attachment, std::nullopt);
    co_return co_await stream->answer();
  }

  void close() override {
    boost::system::error_code ignored;
    std::ignore = socket_.close(ignored);
    unsent_ = std::string();
    changed_.notify();
    for (const auto& [number, stream] : streams_) stream->changed_.notify();
    for (const auto& [number, pipe] : pipes_) pipe->on_link_closed();
  }

  [[nodiscard]] bool is_open() const override { return socket_.is_open(); }

  Task<std::optional<std::string>> closed() override {
    co_await changed_.until([this] { return !is_open(); });
    co_return violation_;
  }

 private:
  friend LinkStream;

  class PipeLine final : public LinkPipe::Line {
   public:
    PipeLine(std::shared_ptr<GuestLink> link, std::uint32_t number)
        : link_(std::move(link)), number_(number) {}
    PipeLine(const PipeLine&) = delete;
    PipeLine& operator=(const PipeLine&) = delete;
    ~PipeLine() override { link_->pipes_.erase(number_); }

    void send(FrameType type, std::string payload) override {
      link_->send({type, number_, std::move(payload)});
    }
    void require_open() const override { link_->require_open(); }
    Task<void> room() override {
      return link_->changed_.until(
          [this] { return link_->unsent_.size() < unsent_bytes_for_pipes_max; });
    }

   private:
    std::shared_ptr<GuestLink> link_;
    std::uint32_t number_;
  };

  void require_open() const {
    if (is_open()) return;
    if (!violation_) throw Failure(Errc::link_lost, "the link to the guest was cut");
    throw Failure(Errc::link_lost, "the guest broke the link's protocol: " + *violation_,
                  {{"reason", name_of(Death::guest_protocol_violation)}});
  }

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
    if (unsent_.size() > unsent_bytes_max) {
      throw Failure(Errc::rate_limited, "the guest is not keeping up with its requests");
    }
    return request;
  }

  void send(const protocol::Frame& frame) {
    if (!is_open()) return;
    unsent_ += protocol::encode_to_agent(frame);
    // Credit frames bypass encode_request(), so this bounds a guest that writes but never reads.
    if (unsent_.size() > 2 * unsent_bytes_max) return close_for("it stopped reading its link");
    if (!std::exchange(writing_, true)) {
      spawn(socket_.get_executor(), write_frames(shared_from_this()));
    }
  }

  Task<void> write_frames(std::shared_ptr<GuestLink> /*self*/) {
    try {
      while (!unsent_.empty()) {
        const std::string bytes = std::exchange(unsent_, {});
        if (bytes.size() >= unsent_bytes_for_pipes_max) changed_.notify();
        co_await asio::async_write(socket_, asio::buffer(bytes), asio::use_awaitable);
      }
    } catch (const boost::system::system_error&) {
      close();
    }
    writing_ = false;
  }

  Task<void> read_frames(std::shared_ptr<GuestLink> /*self*/, std::string marker) {
    protocol::HostDecoder decoder(std::move(marker));
    try {
      while (is_open()) {
        co_await socket_.async_wait(UnixSocket::wait_read, asio::use_awaitable);
        read_available(decoder);
        while (is_open() && held_output_bytes_ > held_output_bytes_max) co_await changed_.wait();
      }
    } catch (const protocol::Violation& violation) {
      close_for(violation.what());
    } catch (const boost::system::system_error&) {
      close();
    }
  }

  void read_available(protocol::HostDecoder& decoder) {
    // Shared by all links, so that an idle one holds no buffer.
    thread_local std::string buffer(link_read_bytes, 0);
    boost::system::error_code error;
    const std::size_t count = socket_.read_some(asio::buffer(buffer), error);
    if (error && error != asio::error::would_block) return close();
    decoder.feed({buffer.data(), count});
    while (const std::optional<protocol::Frame> frame = decoder.next()) deliver(*frame);
  }

  void deliver(const protocol::Frame& frame) {
    if (const auto pipe = pipes_.find(frame.stream); pipe != pipes_.end()) {
      return pipe->second->receive(frame);
    }
    const auto found = streams_.find(frame.stream);
    if (found == streams_.end()) {
      if (frame.stream > last_stream_) throw protocol::Violation("a frame is on an unknown stream");
      return;  // The frame was sent before the guest saw our cancellation.
    }
    LinkStream& stream = *found->second;
    const std::size_t held_before = stream.inbox_.held_bytes();
    stream.inbox_.receive(frame);
    held_output_bytes_ += stream.inbox_.held_bytes() - held_before;
    stream.changed_.notify();
  }

  void release_output(std::size_t bytes) {
    if (held_output_bytes_ > held_output_bytes_max) changed_.notify();
    held_output_bytes_ -= bytes;
  }

  void close_for(std::string violation) {
    violation_ = std::move(violation);
    close();
  }

  UnixSocket socket_;
  Condition changed_;
  std::map<std::uint32_t, LinkStream*> streams_;
  std::map<std::uint32_t, LinkPipe*> pipes_;
  std::uint32_t last_stream_ = 0;
  std::string unsent_;
  bool writing_ = false;
  bool keeps_calls_ = false;
  std::size_t held_output_bytes_ = 0;
  std::optional<std::string> violation_;
};

LinkStream::LinkStream(std::shared_ptr<GuestLink> link, std::string request,
                       std::optional<std::uint64_t> offset)
    : link_(std::move(link)),
      number_(++link_->last_stream_),
      inbox_(offset),
      changed_(link_->socket_.get_executor()) {
  link_->streams_.emplace(number_, this);
  link_->send({FrameType::request, number_, std::move(request)});
}

// NOLINTNEXTLINE(bugprone-exception-escape): sending throws only when memory has run out.
LinkStream::~LinkStream() {
  link_->streams_.erase(number_);
  link_->release_output(inbox_.held_bytes());
  if (!inbox_.ended()) link_->send({FrameType::cancel, number_, {}});
}

Task<void> LinkStream::wait_for_frame() {
  link_->require_open();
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
  if (!inbox_.ended()) link_->send({FrameType::credit, number_, protocol::encode_offset(offset)});
}

Task<Json> LinkStream::answer() {
  while (!inbox_.ended()) co_await wait_for_frame();
  co_return inbox_.answer();
}

}  // namespace

Task<std::shared_ptr<Guest>> open_guest_link(UnixSocket socket, Identity identity) {
  const auto link = std::make_shared<GuestLink>(std::move(socket));
  link->open();
  // The link's coroutines keep it alive, so users get a handle whose last copy closes it.
  const std::shared_ptr<Guest> guest(link.get(), [link](Guest* /*link*/) { link->close(); });

  const std::string& server = name_of_this_server();
  const Json welcome = co_await guest->call(protocol::Hello{.incarnation = identity.incarnation,
                                                            .host_name = identity.host_name,
                                                            .machine_id = identity.machine_id,
                                                            .entropy = to_hex(random_bytes(32)),
                                                            .server = server});
  const Json version = welcome.is_object() ? welcome.value("version", Json()) : Json();
  if (!version.is_number_integer() || version < protocol::version_oldest ||
      version > protocol::version_newest) {
    throw failure_from(
        reason_of(Death::guest_protocol_violation, "the guest's agent speaks no known protocol"));
  }
  link->take_welcome(welcome);
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  co_await guest->call(protocol::SetClock{now.count()});
  co_return guest;
}

}  // namespace airlock
