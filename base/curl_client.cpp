#include "base/curl_client.hpp"

#include <curl/curl.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <mutex>

namespace airlock {

struct CurlTransfer : std::enable_shared_from_this<CurlTransfer> {
  CurlTransfer(Executor home, CurlRequest wanted)
      : io(std::move(home)), request(std::move(wanted)) {}
  CurlTransfer(const CurlTransfer&) = delete;
  CurlTransfer& operator=(const CurlTransfer&) = delete;
  ~CurlTransfer() {
    curl_easy_cleanup(handle);
    for (curl_slist* list : {headers, proxy_headers, addresses}) curl_slist_free_all(list);
  }

  /// Hands the part of the reply that has arrived so far to the I/O thread.
  void deliver() {
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &gathered.status);
    auto news =
        std::make_shared<CurlReply>(std::exchange(gathered, {.was_sent = gathered.was_sent}));
    post(io, [self = shared_from_this(), news] {
      if (self->call == nullptr) return;
      news->body.insert(0, self->call->reply.body);
      self->call->reply = std::move(*news);
      self->call->changed.notify();
    });
  }

  Executor io;
  CurlRequest request;
  CURL* handle = curl_easy_init();
  curl_slist* headers = nullptr;
  curl_slist* proxy_headers = nullptr;
  curl_slist* addresses = nullptr;
  CurlCall* call = nullptr;  ///< For the I/O thread only. The members below are the curl thread's.
  CurlReply gathered;
  std::array<char, CURL_ERROR_SIZE> complaint{};
};

/// Passes new and cancelled transfers from the I/O thread to the curl thread.
struct CurlQueue {
  struct Orders {
    std::vector<std::shared_ptr<CurlTransfer>> begun;
    std::vector<std::shared_ptr<CurlTransfer>> given_up;
    bool is_closing = false;
  };

  template <class Edit>
  void order(Edit edit) {
    const std::lock_guard lock(mutex);
    edit(orders);
    curl_multi_wakeup(connections.get());
  }

  Orders take() {
    const std::lock_guard lock(mutex);
    return std::exchange(orders, {});
  }

  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> connections{curl_multi_init(),
                                                                    curl_multi_cleanup};
  std::mutex mutex;
  Orders orders;
};

namespace {

constexpr long kept_connections_max = 32;
constexpr int idle_poll_ms = 60000;

std::size_t on_curl_body(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
  CurlTransfer& transfer = *static_cast<CurlTransfer*>(context);
  if (!transfer.request.wants_only_status) transfer.gathered.body.append(bytes, count);
  if (transfer.request.is_stream) transfer.deliver();
  return count;
}

std::size_t on_curl_header(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
  const std::string line(bytes, count);
  if (const std::size_t colon = line.find(':'); colon != std::string::npos) {
    auto& headers = static_cast<CurlTransfer*>(context)->gathered.headers;
    headers[boost::to_lower_copy(line.substr(0, colon))] = boost::trim_copy(line.substr(colon + 1));
  }
  return count;
}

int before_curl_sends(void* context, char* /*peer*/, char* /*own*/, int /*port*/, int /*port*/) {
  CurlTransfer& transfer = *static_cast<CurlTransfer*>(context);
  const bool was_sent = std::exchange(transfer.gathered.was_sent, true);
  return was_sent && !transfer.request.may_repeat ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

void apply_curl_settings(CURL* handle, const CurlSettings& settings) {
  const auto set_if_given = [&](CURLoption option, const std::string& value) {
    if (!value.empty()) curl_easy_setopt(handle, option, value.c_str());
  };
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  curl_easy_setopt(handle, CURLOPT_PROXY, "");
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  // Otherwise cancelling a request waits for its DNS lookup, and stalls all other requests.
  curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
  // The system's bundle has the same authorities as its folder. While a folder is set, libcurl
  // parses the bundle anew for each connection.
  curl_easy_setopt(handle, CURLOPT_CAPATH, nullptr);
  // So that a connection that has died shows within 15 s, even if nothing is expected on it.
  curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(handle, CURLOPT_TCP_KEEPIDLE, 5L);
  curl_easy_setopt(handle, CURLOPT_TCP_KEEPINTVL, 1L);
  set_if_given(CURLOPT_CAINFO, settings.tls.authority);
  set_if_given(CURLOPT_SSLCERT, settings.tls.certificate);
  set_if_given(CURLOPT_SSLKEY, settings.tls.key);
  set_if_given(CURLOPT_AWS_SIGV4, settings.signature_scope);
}

std::string in_brackets_if_ipv6(const std::string& host) {
  return host.find(':') == std::string::npos ? host : '[' + host + ']';
}

void apply_curl_route(CurlTransfer& transfer) {
  CURL* handle = transfer.handle;
  const CurlRequest& request = transfer.request;
  if (!request.address.empty()) {
    const std::string rule = "::" + in_brackets_if_ipv6(request.address) + ':';
    transfer.addresses = curl_slist_append(nullptr, rule.c_str());
    curl_easy_setopt(handle, CURLOPT_CONNECT_TO, transfer.addresses);
  }
  if (!request.tunnel) return;
  curl_easy_setopt(handle, CURLOPT_PROXY, in_brackets_if_ipv6(request.tunnel->host).c_str());
  curl_easy_setopt(handle, CURLOPT_PROXYPORT, long{request.tunnel->port});
  curl_easy_setopt(handle, CURLOPT_NOPROXY, "");
  curl_easy_setopt(handle, CURLOPT_HTTPPROXYTUNNEL, 1L);
  if (request.tunnel->authorization.empty()) return;
  transfer.proxy_headers =
      curl_slist_append(nullptr, boost::trim_copy(request.tunnel->authorization).c_str());
  curl_easy_setopt(handle, CURLOPT_PROXYHEADER, transfer.proxy_headers);
}

void apply_curl_request(CurlTransfer& transfer) {
  CURL* handle = transfer.handle;
  const CurlRequest& request = transfer.request;
  for (const std::string& header : request.headers) {
    transfer.headers = curl_slist_append(transfer.headers, header.c_str());
  }
  curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, transfer.headers);
  if (request.method == "POST" || request.method == "PUT") {
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t{std::ssize(request.body)});
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body.data());
  }
  if (!request.key_id.empty()) {
    curl_easy_setopt(handle, CURLOPT_USERNAME, request.key_id.c_str());
    curl_easy_setopt(handle, CURLOPT_PASSWORD, request.secret_key.c_str());
  }
  curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, request.timeout.count());
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, request.connect_timeout.count());
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME,
                   std::chrono::ceil<std::chrono::seconds>(request.silence_max).count());
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer.complaint.data());
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_curl_body);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  if (!request.wants_only_status) {
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_curl_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, &transfer);
  }
  curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, before_curl_sends);
  curl_easy_setopt(handle, CURLOPT_PREREQDATA, &transfer);
}

void finish_transfer(CurlTransfer& transfer, CURLcode result) {
  transfer.gathered.has_ended = true;
  if (result == CURLE_ABORTED_BY_CALLBACK) {
    transfer.gathered.failure = "the connection broke";
  } else if (result != CURLE_OK) {
    transfer.gathered.failure =
        transfer.complaint[0] != 0 ? transfer.complaint.data() : curl_easy_strerror(result);
  }
  transfer.deliver();
}

void run_transfers(CurlQueue& queue) {
  pthread_setname_np(pthread_self(), "airlock-curl");
  CURLM* connections = queue.connections.get();
  curl_multi_setopt(connections, CURLMOPT_MAXCONNECTS, kept_connections_max);
  std::map<CURL*, std::shared_ptr<CurlTransfer>> running;
  const auto take_out = [&](CURL* handle) {
    curl_multi_remove_handle(connections, handle);
    return running.extract(handle);
  };
  for (CurlQueue::Orders orders = queue.take(); !orders.is_closing; orders = queue.take()) {
    for (const auto& transfer : std::exchange(orders.begun, {})) {
      running[transfer->handle] = transfer;
      curl_multi_add_handle(connections, transfer->handle);
    }
    for (const auto& transfer : std::exchange(orders.given_up, {})) take_out(transfer->handle);
    int count = 0;
    curl_multi_perform(connections, &count);
    while (const CURLMsg* message = curl_multi_info_read(connections, &count)) {
      const CURLcode result = message->data.result;
      finish_transfer(*take_out(message->easy_handle).mapped(), result);
    }
    curl_multi_poll(connections, nullptr, 0, idle_poll_ms, nullptr);
  }
  while (!running.empty()) take_out(running.begin()->first);
}

}  // namespace

std::optional<UrlParts> parse_http_url(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return std::nullopt;
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
    return std::string(text != nullptr ? text : "");
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return std::nullopt;
  const std::string host = boost::to_lower_copy(part(CURLUPART_HOST));
  const std::string port = part(CURLUPART_PORT);
  return UrlParts{scheme + "://" + host + ':' + port,
                  host.starts_with('[') ? host.substr(1, host.size() - 2) : host, std::stoi(port)};
}

CurlCall::CurlCall(const Executor& io, std::shared_ptr<CurlQueue> queue,
                   std::shared_ptr<CurlTransfer> transfer)
    : changed(io), queue_(std::move(queue)), transfer_(std::move(transfer)) {
  transfer_->call = this;
  queue_->order([&](CurlQueue::Orders& orders) { orders.begun.push_back(transfer_); });
}

CurlCall::~CurlCall() {
  transfer_->call = nullptr;
  if (reply.has_ended) return;
  queue_->order([&](CurlQueue::Orders& orders) { orders.given_up.push_back(transfer_); });
}

CurlClient::CurlClient(Executor io, CurlSettings settings)
    : io_(std::move(io)), settings_(std::move(settings)) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  queue_ = std::make_shared<CurlQueue>();
  thread_ = std::thread([queue = queue_] { run_transfers(*queue); });
}

CurlClient::~CurlClient() {
  queue_->order([](CurlQueue::Orders& orders) { orders.is_closing = true; });
  thread_.join();
}

std::unique_ptr<CurlCall> CurlClient::begin(CurlRequest request) {
  auto transfer = std::make_shared<CurlTransfer>(io_, std::move(request));
  apply_curl_settings(transfer->handle, settings_);
  apply_curl_request(*transfer);
  apply_curl_route(*transfer);
  return std::make_unique<CurlCall>(io_, queue_, std::move(transfer));
}

Task<CurlReply> CurlClient::send(CurlRequest request) {
  const std::unique_ptr<CurlCall> call = begin(std::move(request));
  co_await call->changed.until([&] { return call->reply.has_ended; });
  co_return std::move(call->reply);
}

}  // namespace airlock
