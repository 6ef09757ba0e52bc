#pragma once

#include "http/transport/message.hpp"

namespace airlock::http::e2b {

struct FormPart {
  std::string name;
  std::optional<std::string> file_name;  ///< As it was sent, with its directories.
};

/// Reads a `multipart/form-data` body as it arrives. Throws `invalid_request` if it is malformed.
class FormReader {
 public:
  FormReader(std::string_view content_type, BodyReader body);

  /// Moves to the next part, skipping a little unread content at most. Empty after the last.
  Task<std::optional<FormPart>> next_part();
  /// The current part's next bytes. Empty at its end.
  Task<std::string> next_bytes();

 private:
  Task<void> fill();
  Task<std::string> next_line();
  Task<FormPart> read_part_head();
  void count_skipped(std::size_t bytes);
  std::string take(std::size_t bytes);
  [[nodiscard]] std::size_t content_bytes() const;

  BodyReader body_;
  std::string delimiter_;
  std::string unread_ = "\r\n";  ///< So that the first delimiter is like the others.
  std::size_t skipped_ = 0;
};

}  // namespace airlock::http::e2b
