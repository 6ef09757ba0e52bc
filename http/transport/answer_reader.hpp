#pragma once

#include "base/byte_stream.hpp"
#include "http/transport/message.hpp"

namespace airlock::http {

/// HTTP headers, with their names in lower case.
using Headers = std::vector<std::pair<std::string, std::string>>;

inline constexpr int continue_status = 100;
inline constexpr int switching_protocols = 101;

/// The failure for a malformed response. `problem` completes "the guest's answer ...".
Failure bad_answer(const std::string& problem);

/// Reads another server's answer to one request. Throws bad_answer() if that is not good HTTP.
class AnswerReader {
 public:
  AnswerReader(ByteStream& server, bool has_no_body);
  ~AnswerReader();

  /// Passes over interim answers other than `awaited` and a switch of protocols.
  Task<void> read_head(int awaited = switching_protocols);
  /// The next part of the body. Empty at its end.
  Task<std::string> read_body();
  Task<std::string> read_whole_body(std::size_t bytes_max);

  [[nodiscard]] int status() const;
  [[nodiscard]] bool has_body() const;
  [[nodiscard]] std::optional<std::uint64_t> length() const;
  [[nodiscard]] std::optional<std::string> header(std::string_view name) const;
  [[nodiscard]] Headers headers() const;
  [[nodiscard]] Spellings spellings() const;
  /// Whether it has been read to its end, and the server would take another request.
  [[nodiscard]] bool leaves_server_reusable() const;
  std::string take_unparsed() { return std::exchange(unparsed_, {}); }

 private:
  struct Parser;

  /// Returns how many bytes it used up.
  Task<std::size_t> parse_more();

  ByteStream& server_;
  bool has_no_body_;
  std::unique_ptr<Parser> parser_;
  std::string unparsed_;
};

/// Gives each header its name as it was sent. Some programs mind the case.
Headers spelt_as(const Spellings& spellings, Headers headers);

}  // namespace airlock::http
