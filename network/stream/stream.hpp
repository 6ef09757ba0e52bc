#pragma once

#include <boost/beast/core/flat_buffer.hpp>
#include <span>
#include <string_view>

namespace airlock::net {

/// A queue of bytes that holds no memory while it is idle.
class ByteQueue {
 public:
  [[nodiscard]] std::string_view view() const {
    return {static_cast<const char*>(bytes_.data().data()), bytes_.size()};
  }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  std::span<char> prepare(std::size_t count) {
    return {static_cast<char*>(bytes_.prepare(count).data()), count};
  }
  void commit(std::size_t count) { bytes_.commit(count); }
  void append(std::string_view bytes) {
    commit(bytes.copy(prepare(bytes.size()).data(), bytes.size()));
  }
  void reserve(std::size_t count) { bytes_.reserve(count); }
  /// Views of what it takes stay valid until the next call of another kind.
  void consume(std::size_t count) { bytes_.consume(count); }
  void release_if_empty() {
    if (empty()) bytes_.shrink_to_fit();
  }

 private:
  boost::beast::flat_buffer bytes_;
};

class TcpStream;

/// One end of a connection, with a buffer each way. No call waits: one that cannot go on arranges
/// for the connection's Wakeup to be notified.
class Stream {
 public:
  /// How much is read at once, and how much may wait to be sent before has_room() is false.
  static constexpr std::size_t piece_bytes = 128 * 1024;

  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  [[nodiscard]] std::string_view input() const { return input_.view(); }
  void consume(std::size_t count) { input_.consume(count); }
  void release_input() { input_.release_if_empty(); }
  /// Adds to input(). Returns whether anything came, if only the end. Throws if the peer has reset.
  bool fill();
  /// Whether the peer has sent its last byte. Some may still be in input().
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] virtual bool may_receive() const = 0;

  /// Takes all the bytes. They are dropped if the peer is gone.
  virtual void write(std::string_view bytes) = 0;
  /// Returns whether it has sent anything.
  virtual bool flush() = 0;
  [[nodiscard]] virtual std::size_t unsent_bytes() const = 0;
  [[nodiscard]] bool has_room() const { return unsent_bytes() < piece_bytes; }
  /// Tells the peer, after all that was written, that no more will come. It can be repeated.
  virtual void finish() = 0;

  /// The socket at the bottom.
  [[nodiscard]] virtual TcpStream& socket() = 0;

 protected:
  /// Returns 0 if nothing can be read now, and sets has_ended_ if nothing ever will.
  virtual std::size_t receive(std::span<char> room) = 0;

  bool has_ended_ = false;

 private:
  ByteQueue input_;
};

inline bool Stream::fill() {
  std::size_t count = 0;
  const bool had_ended = has_ended_;
  if (!had_ended && may_receive()) input_.commit(count = receive(input_.prepare(piece_bytes)));
  release_input();
  return count > 0 || has_ended_ != had_ended;
}

}  // namespace airlock::net
