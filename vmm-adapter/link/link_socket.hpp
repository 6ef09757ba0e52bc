#pragma once

#include <atomic>
#include <mutex>

#include "guest/protocol/framing.hpp"
#include "vmm-adapter/unix_socket.hpp"

namespace airlock {

/// Sends and receives the frames of one link. One thread serves the socket, and any thread may call
/// the methods that do not say otherwise.
class LinkSocket : public std::enable_shared_from_this<LinkSocket> {
 public:
  /// Called on the thread that serves the socket.
  struct Receiver {
    /// Takes every whole frame before it first waits. Nothing is read until it returns. It may
    /// throw protocol::Violation.
    std::function<Task<void>(protocol::HostDecoder&)> take_frames;
    /// The link has closed, or has room for pipes again.
    std::function<void()> on_change;
  };

  /// `marker` is that of protocol::encode_opening().
  explicit LinkSocket(const std::string& marker)
      : decoder_(marker), unsent_(protocol::encode_opening(marker)) {}

  /// Call it first. The socket's executor serves it.
  void serve(UnixSocket socket, Receiver receiver);
  /// Hands the socket to `thread`, losing no byte. Call it on the thread that serves the socket,
  /// before any other has used this. Requires is_open().
  void move_to(const Executor& thread, Receiver receiver);

  /// Does nothing once the link is closed. With `then_holds`, later frames wait for attach().
  void send(const protocol::Frame& frame, bool then_holds = false);
  [[nodiscard]] bool is_held() const;
  /// Drops the connection of a held link, over which nothing more may come, and leaves it open.
  void detach();
  /// Goes on over `socket`, on the thread that served the link before.
  void attach(UnixSocket socket);

  [[nodiscard]] bool has_room_for_requests() const;
  [[nodiscard]] bool has_room_for_pipes() const;

  /// The guest sees the end at once. `violation` is how it broke the protocol.
  void close(std::optional<std::string> violation = {});
  [[nodiscard]] bool is_open() const { return is_open_; }
  /// Throws `link_lost` if the link is closed.
  void require_open() const;
  [[nodiscard]] std::optional<std::string> violation() const;

 private:
  /// What one thread serves. Its coroutines own it, and leave when its socket has moved on.
  struct Service {
    UnixSocket socket;
    Receiver receiver;
    std::atomic<bool> is_detached = false;
  };

  /// What is left of a Service while the link has no connection.
  struct Vacancy {
    Executor thread;
    Receiver receiver;
  };

  void start_writing(std::unique_lock<std::mutex> lock);

  Task<void> read_frames(std::shared_ptr<LinkSocket> self, std::shared_ptr<Service> service);
  Task<void> write_frames(std::shared_ptr<LinkSocket> self, std::shared_ptr<Service> service);
  void read_available(UnixSocket& socket);
  bool take_unsent(const Receiver& receiver);

  std::atomic<bool> is_open_ = true;

  // For the thread that serves the socket.
  protocol::HostDecoder decoder_;
  std::string sending_;
  std::size_t sent_bytes_ = 0;

  mutable std::mutex mutex_;  ///< Guards the members below.
  std::weak_ptr<Service> service_;
  std::optional<Vacancy> vacancy_;
  std::string unsent_;
  std::string held_back_;
  bool is_held_ = false;
  bool is_writing_ = false;
  std::optional<std::string> violation_;
};

}  // namespace airlock
