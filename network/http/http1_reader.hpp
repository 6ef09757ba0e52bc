#pragma once

#include <functional>
#include <memory>
#include "network/http/message.hpp"
#include "network/stream/stream.hpp"

namespace airlock::net {

struct Http1Head {
  std::string method;  ///< For a request.
  std::string target;
  int status = 0;  ///< For an answer.
  std::string reason;
  int version = 0;  ///< 10 or 11.
  Headers headers;

  bool is_chunked = false;
  /// Of a body that is not chunked. No value if it lasts until the connection ends.
  std::optional<std::uint64_t> length;
  bool keeps_alive = false;
};

/// Parses one HTTP/1 message from a stream's input. Calls throw if it is malformed, or cut short.
class Http1Reader {
 public:
  enum class Kind { request, answer, answer_with_no_body };

  static std::unique_ptr<Http1Reader> make(Stream& stream, Kind kind);
  Http1Reader() = default;
  Http1Reader(const Http1Reader&) = delete;
  Http1Reader& operator=(const Http1Reader&) = delete;
  virtual ~Http1Reader() = default;

  /// Returns whether `head` is complete. A body that is not chunked is then the caller's to read.
  virtual bool read_head() = 0;
  /// Gives `sink` the data of all chunks in the input. Returns whether the last one was among them.
  virtual bool read_chunks(const std::function<void(std::string_view)>& sink) = 0;

  Http1Head head;
  Headers trailers;
};

}  // namespace airlock::net
