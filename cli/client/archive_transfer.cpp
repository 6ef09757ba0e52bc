#include "cli/client/archive_transfer.hpp"

#include "cli/client/api_client.hpp"

namespace airlock::cli {
namespace {

constexpr long ok_status = 200;
constexpr long unavailable_status = 503;
constexpr std::size_t refusal_bytes_max = 64 * 1024;
constexpr long transfer_buffer_bytes = 256L * 1024;

}  // namespace

ArchiveTransfer::ArchiveTransfer(const Endpoint& server, Direction direction, const Place& place)
    : server_url_(server.api_url) {
  std::string url = server.api_url + "/v1/sandboxes/" + place.sandbox +
                    "/files?format=tar&path=" + url_escaped(place.path);
  if (place.user) url += "&user=" + url_escaped(*place.user);
  if (place.step) url += "&step=" + url_escaped(*place.step);
  for (const std::string& header : caller_headers(server))
    headers_.reset(curl_slist_append(headers_.release(), header.c_str()));

  CURL* handle = handle_.get();
  aim_transfer(handle, server, url);
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers_.get());
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, transfer_buffer_bytes);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_bytes);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, this);
  if (direction == Direction::upload) {
    curl_easy_setopt(handle, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, transfer_buffer_bytes);
    curl_easy_setopt(handle, CURLOPT_READFUNCTION, on_room);
    curl_easy_setopt(handle, CURLOPT_READDATA, this);
  }
  curl_multi_add_handle(multi_.get(), handle);
}

ArchiveTransfer::~ArchiveTransfer() { curl_multi_remove_handle(multi_.get(), handle_.get()); }

template <class Predicate>
void ArchiveTransfer::run_until(Predicate done) {
  while (!ended_) {
    int running = 0;
    curl_multi_perform(multi_.get(), &running);
    if (running == 0) return conclude();
    if (done()) return;
    curl_multi_poll(multi_.get(), nullptr, 0, INT_MAX, nullptr);
  }
}

void ArchiveTransfer::conclude() {
  ended_ = true;
  if (status() > ok_status) {
    const Json answer = Json::parse(received_, nullptr, false);
    const Errc code =
        status() == unavailable_status ? Errc::service_unavailable : Errc::operation_failed;
    if (answer.contains("message")) throw Failure(code, answer["message"]);
    throw Failure(code, "the server answered with status " + std::to_string(status()));
  }
  int unread = 0;
  const CURLMsg* end = curl_multi_info_read(multi_.get(), &unread);
  const CURLcode result = end != nullptr ? end->data.result : CURLE_FAILED_INIT;
  if (result == CURLE_OK) return;
  if (result == CURLE_PARTIAL_FILE) {
    throw Failure(Errc::link_lost,
                  "the archive was cut short: a file could not be read, or the sandbox stopped");
  }
  throw Failure(result == CURLE_COULDNT_CONNECT ? Errc::not_ready : Errc::link_lost,
                "the transfer with " + server_url_ + " failed: " + curl_easy_strerror(result));
}

std::string_view ArchiveTransfer::read() {
  run_until([this] { return status() == ok_status && !received_.empty(); });
  handed_out_ = std::exchange(received_, {});
  return handed_out_;
}

void ArchiveTransfer::write(std::string_view bytes) {
  unsent_ = bytes;
  curl_easy_pause(handle_.get(), CURLPAUSE_CONT);
  run_until([this] { return unsent_.empty(); });
  if (ended_) throw Failure(Errc::link_lost, "the server answered before it had the archive");
}

void ArchiveTransfer::finish() {
  input_ended_ = true;
  curl_easy_pause(handle_.get(), CURLPAUSE_CONT);
  run_until([] { return false; });
}

long ArchiveTransfer::status() const {
  long code = 0;
  curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &code);
  return code;
}

std::size_t ArchiveTransfer::on_bytes(char* bytes, std::size_t /*one*/, std::size_t count,
                                      void* self) {
  auto& transfer = *static_cast<ArchiveTransfer*>(self);
  if (transfer.status() != ok_status && transfer.received_.size() > refusal_bytes_max) return 0;
  transfer.received_.append(bytes, count);
  return count;
}

std::size_t ArchiveTransfer::on_room(char* room, std::size_t /*one*/, std::size_t count,
                                     void* self) {
  auto& transfer = *static_cast<ArchiveTransfer*>(self);
  if (transfer.unsent_.empty()) return transfer.input_ended_ ? 0 : CURL_READFUNC_PAUSE;
  const std::size_t copied = transfer.unsent_.copy(room, count);
  transfer.unsent_.remove_prefix(copied);
  return copied;
}

}  // namespace airlock::cli
