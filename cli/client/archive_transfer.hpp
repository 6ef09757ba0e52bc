#pragma once

#include <curl/curl.h>

#include <memory>

#include "server/endpoint.hpp"

namespace airlock::cli {

/// One streamed request for a tar archive in a sandbox, which moves only as the caller asks.
/// Dropping it cuts the connection, which aborts an upload.
///
/// It throws `not_ready` if nothing listens, `service_unavailable` if the server asks for a retry,
/// `link_lost` if the connection is cut, and another Failure for a refusal.
class ArchiveTransfer {
 public:
  enum class Direction { download, upload };
  struct Place {
    std::string sandbox;
    std::string path;  ///< Raw bytes, not yet URL-encoded.
    std::optional<std::string> user;
    std::optional<std::string> step;
  };

  ArchiveTransfer(const Endpoint& server, Direction direction, const Place& place);
  ArchiveTransfer(const ArchiveTransfer&) = delete;
  ArchiveTransfer& operator=(const ArchiveTransfer&) = delete;
  ~ArchiveTransfer();

  /// Returns the next bytes, which stay valid until the next call. Empty at the end.
  std::string_view read();
  void write(std::string_view bytes);
  /// Ends an upload, and waits until the server has it all.
  void finish();

 private:
  template <class Predicate>
  void run_until(Predicate done);
  void conclude();
  [[nodiscard]] long status() const;
  static std::size_t on_bytes(char* bytes, std::size_t one, std::size_t count, void* self);
  static std::size_t on_room(char* room, std::size_t one, std::size_t count, void* self);

  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
  std::string server_url_;
  std::string received_;
  std::string handed_out_;
  std::string_view unsent_;
  bool input_ended_ = false;
  bool ended_ = false;
};

}  // namespace airlock::cli
