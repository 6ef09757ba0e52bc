#pragma once

#include <nghttp2/nghttp2.h>

#include "network/http/message.hpp"
#include "network/owned.hpp"
#include "network/stream/stream.hpp"

namespace airlock::net {

/// One side of an HTTP/2 connection, through nghttp2. It never opens a window by itself.
class Http2Session {
 public:
  /// What the peer does. A handler may call any method of any session but receive() and send().
  class Listener {
   public:
    virtual ~Listener() = default;
    /// For each block of headers, with those that begin with a colon.
    virtual void on_headers(Http2Session& from, int stream, Headers headers, bool is_last) = 0;
    /// Each byte must be handed to give_credit() in the end.
    virtual void on_data(Http2Session& from, int stream, std::string_view bytes) = 0;
    virtual void on_end(Http2Session& from, int stream) = 0;
    virtual void on_closed(Http2Session& from, int stream, std::uint32_t error) = 0;
    virtual void on_goaway(Http2Session& from) = 0;
    /// Bytes of a Body have left.
    virtual void on_sent(Http2Session& to, int stream, std::size_t bytes) = 0;
  };

  /// What is still to be sent on a stream. It must outlive the stream. Call resume() after a
  /// change.
  struct Body {
    ByteQueue bytes;
    Headers trailers;
    bool has_ended = false;
  };

  enum class Role { client, server };

  Http2Session(Stream& stream, Role role, Listener& listener);
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;
  ~Http2Session() = default;

  /// Both return whether anything has moved, and throw if the connection is of no more use.
  bool receive();
  bool send();
  /// Whether nothing more will come from the peer.
  [[nodiscard]] bool has_ended() const;

  /// Whether flow control lets the peer send a good deal more on the stream.
  [[nodiscard]] bool peer_has_credit(int stream) const;
  /// How many frames, other than data, wait to be sent.
  [[nodiscard]] std::size_t backlog() const {
    return nghttp2_session_get_outbound_queue_size(session_.get());
  }

  /// Returns the stream's number, or a negative one if no more can be opened. `body` may be null.
  int request(const Headers& headers, Body* body);
  void answer(int stream, const Headers& headers, Body* body);
  /// For a status below 200.
  void inform(int stream, const Headers& headers);
  void resume(int stream);
  void give_credit(int stream, std::size_t bytes);
  void reset(int stream, std::uint32_t error);
  /// Tells the peer to open no more streams.
  void go_away();

 private:
  struct Callbacks;

  void require(long result);

  Stream& stream_;
  Listener& listener_;
  Owned<nghttp2_session, nghttp2_session_del> session_;
  Headers incoming_;  ///< Blocks of headers never interleave.
  std::size_t incoming_bytes_ = 0;
  std::exception_ptr thrown_;
  bool is_going_away_ = false;
};

}  // namespace airlock::net
