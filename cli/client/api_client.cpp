#include "cli/client/api_client.hpp"

#include <curl/curl.h>
#include <unistd.h>

#include <thread>

#include <boost/algorithm/string/join.hpp>
#include "base/crypto.hpp"
#include "base/untrusted_json.hpp"
#include "cli/client/event_stream_reader.hpp"
#include "cli/terminal/terminal.hpp"

namespace airlock::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto outage_max = 30s;
constexpr auto silent_wait_max = 10s;
constexpr auto resend_delay = 200ms;
constexpr long first_error_status = 300;

// Shared by all clients of the process, since they talk to one server.
std::atomic<std::uint64_t> answers_received = 0;

struct Transfer {
  CURLM* connections;
  CURL* handle = curl_easy_init();
  curl_slist* headers = nullptr;
  std::string received;
  const File* upload = nullptr;
  off_t uploaded = 0;

  explicit Transfer(CURLM* multi) : connections(multi) {}
  Transfer(const Transfer&) = delete;
  ~Transfer() {
    curl_multi_remove_handle(connections, handle);
    curl_easy_cleanup(handle);
    curl_slist_free_all(headers);
  }

  [[nodiscard]] long status() const {
    long code = 0;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  static std::size_t on_room(char* room, std::size_t /*one*/, std::size_t count, void* context) {
    Transfer& transfer = *static_cast<Transfer*>(context);
    const ssize_t size = pread(transfer.upload->descriptor(), room, count, transfer.uploaded);
    if (size < 0) return CURL_READFUNC_ABORT;
    transfer.uploaded += size;
    return size;
  }

  static std::size_t on_bytes(char* bytes, std::size_t /*one*/, std::size_t count, void* transfer) {
    static_cast<Transfer*>(transfer)->received.append(bytes, count);
    return count;
  }
};

Failure failure_from_answer(long status, const std::string& body) {
  Json answer = Json::parse(body, nullptr, false);
  if (answer.contains("error")) answer = Json(answer["error"]);
  if (answer.is_string()) answer = Json{{"message", answer}};  // The warm pools' error format.
  if (!answer.contains("message")) {
    return {Errc::internal, "the server answered with status " + std::to_string(status)};
  }
  Errc code = Errc::internal;
  boost::describe::enum_from_string(answer.value("code", "").c_str(), code);
  return {code, answer["message"], answer.value("details", std::vector<Detail>())};
}

/// Whether the error says that another node, etcd or S3 is down.
bool blames_cluster(const Error& error) {
  return std::ranges::any_of(error.details, [](const Detail& detail) {
    return detail.key == "node" || detail.key == "service";
  });
}

/// Decides whether ApiClient::persist() tries again. It times one outage: a run of failures of the
/// same kind.
class RetryPolicy {
 public:
  bool allows_retry(const Error& error) {
    const bool is_unreachable = error.code == Errc::link_lost;
    const bool is_cluster = blames_cluster(error);
    const std::uint64_t answers = answers_received;
    const auto now = std::chrono::steady_clock::now();
    // A connection that is lost after the server has answered again starts a new outage.
    const Kind kind{error.code, is_cluster, is_unreachable && !is_cluster ? answers : 0};
    if (std::exchange(kind_, kind) != kind) {
      since_ = now;
      has_warned_ = false;
    }
    const auto lasted = now - since_;
    if (is_unreachable) return answers > 0 && lasted < outage_max;
    if (is_cluster && lasted >= outage_max) return false;
    if (error.code != Errc::service_unavailable) {
      return error.code == Errc::not_ready || error.code == Errc::rate_limited;
    }
    if (lasted >= silent_wait_max && !std::exchange(has_warned_, true)) {
      complain("still trying: " + error.message);
    }
    return true;
  }

 private:
  using Kind = std::tuple<Errc, bool, std::uint64_t>;

  std::optional<Kind> kind_;
  std::chrono::steady_clock::time_point since_;
  bool has_warned_ = false;
};

}  // namespace

std::string url_escaped(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> made(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return made.get();
}

std::string& acting_tenant() {
  static std::string tenant;
  return tenant;
}

std::vector<std::string> caller_headers(const Endpoint& server) {
  std::vector headers{"Authorization: Bearer " + server.token};
  if (!acting_tenant().empty()) headers.push_back("Airlock-Tenant: " + acting_tenant());
  return headers;
}

std::string request_text(const Json& body) try {
  return body.dump();
} catch (const Json::type_error&) {
  throw Failure(Errc::invalid_request, "names, commands and variables must be valid UTF-8");
}

void aim_transfer(void* handle, const Endpoint& server, const std::string& url) {
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 10L);
  if (!server.ca_file.empty()) {
    curl_easy_setopt(handle, CURLOPT_CAINFO, server.ca_file.c_str());
  }
  // A proxy could not reach this host's loopback, and has no business seeing the token.
  const std::string_view host = std::string_view(url).substr(url.find("//") + 2);
  if (host.starts_with("127.") || host.starts_with("[::1]") || host.starts_with("localhost:")) {
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
  }
}

ApiClient::ApiClient(Endpoint endpoint, const StopSignal* stop)
    : endpoint_(std::move(endpoint)), stop_(stop), connections_(curl_multi_init()) {}

ApiClient::~ApiClient() { curl_multi_cleanup(connections_); }

void ApiClient::transfer(const std::string& url, const ApiRequest& request,
                         const Receiver& receive) {
  Transfer transfer(connections_);
  const std::string body = request.body.is_null() ? "" : request_text(request.body);
  for (const std::string& header : request.headers) {
    transfer.headers = curl_slist_append(transfer.headers, header.c_str());
  }
  aim_transfer(transfer.handle, endpoint_, url);
  curl_easy_setopt(transfer.handle, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl_easy_setopt(transfer.handle, CURLOPT_HTTPHEADER, transfer.headers);
  curl_easy_setopt(transfer.handle, CURLOPT_BUFFERSIZE, 256L * 1024);
  curl_easy_setopt(transfer.handle, CURLOPT_WRITEFUNCTION, Transfer::on_bytes);
  curl_easy_setopt(transfer.handle, CURLOPT_WRITEDATA, &transfer);
  if (!body.empty()) curl_easy_setopt(transfer.handle, CURLOPT_POSTFIELDS, body.c_str());
  if (request.upload != nullptr) {
    transfer.upload = request.upload;
    curl_easy_setopt(transfer.handle, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(transfer.handle, CURLOPT_INFILESIZE_LARGE,
                     static_cast<curl_off_t>(request.upload->size()));
    curl_easy_setopt(transfer.handle, CURLOPT_UPLOAD_BUFFERSIZE, 1024L * 1024);
    curl_easy_setopt(transfer.handle, CURLOPT_READFUNCTION, Transfer::on_room);
    curl_easy_setopt(transfer.handle, CURLOPT_READDATA, &transfer);
  }
  curl_multi_add_handle(connections_, transfer.handle);

  for (int running = 1; running != 0;) {
    if (stop_ != nullptr) stop_->wait(-1, 0, 0);
    curl_multi_perform(connections_, &running);
    if (!transfer.received.empty() && transfer.status() < first_error_status) {
      receive(std::exchange(transfer.received, {}));
    }
    curl_waitfd stop{.fd = stop_ != nullptr ? stop_->descriptor() : -1, .events = CURL_WAIT_POLLIN};
    if (running != 0) curl_multi_poll(connections_, &stop, 1, INT_MAX, nullptr);
  }
  if (transfer.status() != 0) ++answers_received;

  int unread = 0;
  const CURLMsg* end = curl_multi_info_read(connections_, &unread);
  if (const CURLcode result = end != nullptr ? end->data.result : CURLE_FAILED_INIT) {
    throw Failure(Errc::link_lost, "cannot reach the server at " + endpoint_.api_url + ": " +
                                       curl_easy_strerror(result));
  }
  if (transfer.status() >= first_error_status) {
    throw failure_from_answer(transfer.status(), transfer.received);
  }
}

void ApiClient::persist(const std::function<void()>& attempt) {
  for (RetryPolicy policy;; std::this_thread::sleep_for(resend_delay)) {
    try {
      return attempt();
    } catch (const Failure& failure) {
      if (!policy.allows_retry(failure.error())) throw;
    }
  }
}

Json ApiClient::call(ApiRequest request) {
  const std::string answer = call_for_bytes(std::move(request));
  return answer.empty() ? Json() : parse_untrusted_json(answer);
}

Json ApiClient::call_once(ApiRequest request) {
  add_usual_headers(request);
  std::string answer;
  transfer(endpoint_.api_url + request.path, request,
           [&](std::string_view part) { answer += part; });
  return parse_untrusted_json(answer);
}

void ApiClient::add_usual_headers(ApiRequest& request) const {
  std::ranges::move(caller_headers(endpoint_), std::back_inserter(request.headers));
  request.headers.insert(request.headers.end(),
                         {"Idempotency-Key: " + to_hex(random_bytes(16)),
                          request.upload != nullptr ? "Content-Type: application/octet-stream"
                                                    : "Content-Type: application/json",
                          "Expect:"});
}

std::string ApiClient::call_for_bytes(ApiRequest request) {
  add_usual_headers(request);
  std::string answer;
  persist([&] {
    answer.clear();
    transfer(endpoint_.api_url + request.path, request,
             [&](std::string_view part) { answer += part; });
  });
  return answer;
}

void ApiClient::for_each(const std::string& path, const std::function<void(const Json&)>& visit,
                         std::string* lack) {
  const std::string first = path + (path.find('?') == std::string::npos ? '?' : '&') + "limit=1000";
  for (std::string next = first; !next.empty();) {
    const Json page = call({"GET", next});
    if (page.contains("missing_nodes")) {
      const auto nodes = page.at("missing_nodes").get<std::vector<std::string>>();
      const std::string words =
          "the list lacks what is on nodes that are down: " + boost::join(nodes, ", ");
      if (lack == nullptr) throw Failure(Errc::service_unavailable, words);
      *lack = words;
    }
    for (const Json& item : page.at("data")) visit(item);
    const Json& cursor = page.at("next_cursor");
    next = cursor.is_null() ? "" : first + "&cursor=" + cursor.get<std::string>();
  }
}

std::vector<Json> ApiClient::list(const std::string& path, std::string* lack) {
  std::vector<Json> items;
  for_each(path, [&](const Json& item) { items.push_back(item); }, lack);
  return items;
}

void ApiClient::download(const std::string& path, const Receiver& receive) {
  transfer(endpoint_.api_url + path, {.method = "GET", .headers = caller_headers(endpoint_)},
           receive);
}

void ApiClient::follow(const std::string& path, const std::string& token,
                       const std::string& last_event_id, const EventHandler& handle) {
  EventStreamReader reader(handle);
  ApiRequest request{.method = "GET", .headers = caller_headers({.token = token})};
  request.headers.insert(request.headers.end(),
                         {"Accept: text/event-stream", "Last-Event-ID: " + last_event_id});
  transfer(endpoint_.data_plane_url + path, request,
           [&](std::string_view part) { reader.take(part); });
}

}  // namespace airlock::cli
