#include "http/cluster/relay.hpp"

#include <fmt/format.h>

#include "base/crypto.hpp"
#include "base/socket_stream.hpp"
#include "http/e2b/call.hpp"
#include "http/ports/port_address.hpp"
#include "http/transport/common_headers.hpp"
#include "http/transport/event_stream.hpp"
#include "http/transport/forwarding.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http {
namespace {

constexpr int misdirected_status = 421;
constexpr std::string_view misdirected_header = "airlock-misdirected";
/// A body up to this size is passed on in one piece, in either direction.
constexpr std::size_t whole_body_bytes_max = 64 * 1024;

bool is_about_framing(std::string_view header) {
  return header == "connection" || header == "content-length" || header == "transfer-encoding";
}

Task<std::string> read_kept_body(std::shared_ptr<std::string> rest) {
  co_return std::exchange(*rest, {});
}

}  // namespace

std::string restore_forwarded_request(Request& request) {
  std::vector<std::string> words = split_list(request.header(forwarded_header).value_or(""), ' ');
  words.resize(3);
  for (const std::string_view name : {forwarded_header, node_token_header, addressee_header}) {
    request.headers.erase(std::string(name));
  }
  // TLS between the nodes says nothing of the client's connection.
  if (words[0] != "https" && came_by_https(request)) request.headers.erase("x-forwarded-proto");
  request.client_address = words[1];
  return words[2];
}

Response misdirected_response(const HttpPeers& peers, std::string reason) {
  return {.status = misdirected_status,
          .headers = {{std::string(misdirected_header), peers.answer_mark()}},
          .body = std::move(reason),
          .served = {.api = "gateway", .route = "misdirected"}};
}

Response router_refusal(Dialect dialect, const Error& error, const std::string& request_id) {
  Response response =
      with_common_headers(refusal_in(dialect, Failure(error), request_id), request_id);
  response.served.api = "gateway";
  return response;
}

Error refused_by_node(const std::string& node, const std::string& reason) {
  return {Errc::service_unavailable,
          fmt::format("node {} does not take this request: {}", node, reason),
          {{"node", node}}};
}

/// A request on one link, from its head to the end of its answer.
class Relay::Leg : public std::enable_shared_from_this<Leg> {
 public:
  Leg(const Relay& relay, std::shared_ptr<PeerLink> link, std::string node)
      : links_(relay.peers_.links()),
        link_(std::move(link)),
        answer_(*link_, relay.request_.method == "HEAD"),
        node_(std::move(node)),
        dialect_(relay.match_.dialect),
        is_for_port_(relay.match_.target == Match::Target::port),
        resumes_(!is_for_port_ && relay.request_.header(resumes_header)),
        request_id_(relay.request_id_) {}

  /// Returns with the head of an answer, or with an invitation to send the body.
  Task<void> ask(std::string text) {
    co_await link_->write(std::move(text));
    co_await answer_.read_head(continue_status);
  }

  [[nodiscard]] bool is_invited() const { return answer_.status() == continue_status; }

  [[nodiscard]] bool is_misdirected(const std::string& mark) const {
    return answer_.status() == misdirected_status &&
           equal_in_constant_time(answer_.header(misdirected_header).value_or(""), mark);
  }

  /// Reads the reason from a response that is_misdirected().
  Task<std::string> take_reason() {
    std::string reason = co_await answer_.read_whole_body(whole_body_bytes_max);
    release_link();
    co_return reason;
  }

  /// The answer to a request that has been sent whole.
  Task<Response> take_answer() {
    if (answer_.status() == switching_protocols) {
      co_return carried_by(std::bind_front(&Leg::carry_upgrade, this));
    }
    Response response = co_await read_answer();
    if (!response.stream || resumes_ ||
        response.stream_bytes.value_or(UINT64_MAX) <= whole_body_bytes_max) {
      co_return response;
    }
    co_return carried_by([response](Wire& client) { return client.send_ordinary(response); },
                         response.status);
  }

  /// Takes up an invitation to send the body.
  Response upload_and_answer(BodyReader read_body, bool is_chunked) {
    return carried_by(std::bind_front(&Leg::converse, this, std::move(read_body), is_chunked));
  }

 private:
  using Carrier = std::function<Task<bool>(Wire&)>;

  /// A response for which `carrier` runs on a data thread, with both connections.
  Response carried_by(Carrier carrier, int status = 0) {
    return {.status = status,
            .take_over = std::bind_front(&Leg::carry, shared_from_this(), std::move(carrier))};
  }

  Task<bool> carry(Carrier carrier, Wire& client) {
    bool is_reusable = false;
    const auto work = [&]() -> Task<void> { is_reusable = co_await carrier(client); };
    is_lent_ = true;
    co_await client.lend_to(links_.data_thread(), link_->borrow_for(work()));
    if (is_link_free_) links_.give_back(link_);
    co_return is_reusable;
  }

  Task<Response> read_answer() {
    Response response{answer_.status(), answer_.headers()};
    std::erase_if(response.headers, [](const auto& each) { return is_about_framing(each.first); });
    if (is_for_port_) response.headers = spelt_as(answer_.spellings(), response.headers);
    const std::optional<std::uint64_t> length = answer_.length();
    if (!answer_.has_body()) {
      response.stream_bytes = length;
      release_link();
    } else if (!is_for_port_ && length && *length <= whole_body_bytes_max) {
      response.body = co_await answer_.read_whole_body(whole_body_bytes_max);
      release_link();
    } else {
      response.stream = std::bind_front(&Leg::pass_body, shared_from_this());
      response.stream_bytes = length;
      response.resets_if_cut = answer_.header("content-type") != event_stream_type;
    }
    co_return response;
  }

  /// Sends the body while it passes on the answer, since a guest may answer as it reads.
  Task<bool> converse(BodyReader read_body, bool is_chunked, Wire& client) {
    probe_when_quiet(client.socket());
    is_uploading_ = true;
    bool has_begun = false;
    bool is_reusable = false;
    const auto pass_answer = [&]() -> Task<void> {
      Response response;
      try {
        co_await answer_.read_head();
        response = co_await read_answer();
      } catch (const std::exception& exception) {
        throw Failure(node_unavailable(node_, exception));
      }
      has_begun = true;
      is_reusable = co_await client.send_ordinary(std::move(response));
    };
    const std::optional<Error> error =
        co_await error_from(either(upload(read_body, is_chunked, client), pass_answer()));
    if (error && !has_begun)
      co_await client.send_last(router_refusal(dialect_, *error, request_id_));
    co_return is_reusable;
  }

  void release_link() {
    is_link_free_ = !is_uploading_ && answer_.leaves_server_reusable();
    if (is_link_free_ && !is_lent_) links_.give_back(link_);
  }

  Task<void> upload(const BodyReader& read_body, bool is_chunked, Wire& client) {
    for (bool has_ended = false; !has_ended;) {
      std::string part = co_await read_body();
      has_ended = part.empty();
      if (is_chunked) part = as_chunk(part);
      // The node may answer without reading all of it, and that answer is still wanted.
      if (!part.empty() && co_await error_from(link_->write(std::move(part)))) break;
      is_uploading_ = !has_ended;
    }
    co_await watch_for_hang_up(client.socket());
  }

  Task<void> pass_body(BodyWriter write) {
    for (std::string part; !(part = co_await answer_.read_body()).empty();) {
      co_await write(std::move(part));
    }
    release_link();
  }

  Task<bool> carry_upgrade(Wire& wire) {
    probe_when_quiet(wire.socket());
    SocketStream client(wire.socket(), wire.take_unread());
    co_await client.write(head_text("HTTP/1.1 101 Switching Protocols",
                                    spelt_as(answer_.spellings(), answer_.headers())) +
                          answer_.take_unparsed());
    // Only a guest's port needs half-closed connections to be passed on.
    co_await (is_for_port_ ? splice(client, *link_)
                           : either(pump(*link_, client), pump(client, *link_)));
    co_return false;
  }

  PeerLinks& links_;
  std::shared_ptr<PeerLink> link_;
  AnswerReader answer_;
  std::string node_;
  Dialect dialect_;
  bool is_for_port_;
  bool resumes_;  ///< The answer goes into a stream that has begun, so it cannot take the wire.
  std::string request_id_;
  bool is_uploading_ = false;
  bool is_lent_ = false;
  bool is_link_free_ = false;
};

Task<Relay::Delivery> Relay::send_to(cluster::Member node, std::string id) {
  if (!std::exchange(is_prepared_, true)) co_await prepare_body();
  Delivery delivery{Fate::unreached};
  try {
    const auto leg =
        std::make_shared<Leg>(*this, co_await peers_.links().take(node.url), node.name);
    delivery.fate = Fate::lost;
    Task<void> asking = leg->ask(request_text(node.name, id));
    // A guest may never answer, so it has to learn that its client has given up.
    const bool may_hang = match_.target == Match::Target::port && !awaits_invitation_;
    if (may_hang) probe_when_quiet(request_.connection->socket());
    co_await (may_hang ? either(std::move(asking), watch_for_hang_up(request_.connection->socket()))
                       : std::move(asking));
    if (leg->is_misdirected(peers_.answer_mark())) {
      const Error error = refused_by_node(node.name, co_await leg->take_reason());
      co_return Delivery{Fate::misdirected, router_refusal(match_.dialect, error, request_id_)};
    }
    if (leg->is_invited()) {
      request_.allow_stalls();  // The other node holds the client to its own time limit.
      delivery.response = leg->upload_and_answer(request_.read_body, !length_);
    } else {
      delivery.response = co_await leg->take_answer();
    }
    delivery.fate = Fate::answered;
  } catch (const std::exception& exception) {
    if (error_of(exception).code == Errc::invalid_request) throw;  // The client has hung up.
    peers_.links().drop_idle(node.url);
    delivery.response =
        router_refusal(match_.dialect, node_unavailable(node.name, exception), request_id_);
  }
  if (!is_native(match_.dialect) && delivery.response.status < 400) {
    delivery.response.idle_time = e2b::pooled_connection_time;
  }
  delivery.response.served = {
      .api = "gateway", .route = "forwarded", .cause = {.request_id = request_id_}};
  co_return delivery;
}

Task<void> Relay::prepare_body() {
  length_ = request_.body.size();
  if (!request_.read_body) co_return;
  const std::optional<std::string_view> coding = request_.header("transfer-encoding");
  if (coding && in_lower_case(*coding) != "chunked") {
    throw Failure(Errc::invalid_request, "the only transfer coding is chunked");
  }
  length_ = coding ? std::nullopt : parse_unsigned(request_.header("content-length").value_or("0"));
  awaits_invitation_ = !length_ || *length_ > whole_body_bytes_max;
  if (awaits_invitation_) co_return;
  for (std::string part; !(part = co_await request_.read_body()).empty();) request_.body += part;
  // Keep the body readable, since this node may end up serving the request itself.
  request_.read_body =
      std::bind_front(read_kept_body, std::make_shared<std::string>(request_.body));
}

// Beast's parser has refused anything that could end a line.
std::string Relay::request_text(const std::string& node, const std::string& id) const {
  std::string text = request_.method + ' ' + request_.target + " HTTP/1.1\r\n";
  const auto add = [&](std::string_view name, std::string_view value) {
    text.append(name).append(": ").append(value).append("\r\n");
  };
  for (const auto& [name, value] : request_.headers) {
    const bool is_ours = name == forwarded_header || name == addressee_header;
    if (!is_about_framing(name) && name != "expect" && !is_ours) {
      const auto sent = request_.spellings.find(name);
      add(sent != request_.spellings.end() ? sent->second : name, value);
    }
  }
  // The other Connection options, such as `upgrade`, are for the node that serves the request.
  for (const std::string& option : split_list(request_.header("connection").value_or(""), ',')) {
    if (in_lower_case(option) != "close") add("connection", option);
  }
  add(node_token_header, peers_.token());
  add(addressee_header, node);
  add(forwarded_header, fmt::format("{} {} {}", came_by_https(request_) ? "https" : "http",
                                    request_.client_address, id));
  if (awaits_invitation_) add("expect", "100-continue");
  if (!length_) {
    add("transfer-encoding", "chunked");
  } else if (*length_ != 0 || request_.header("content-length")) {
    add("content-length", std::to_string(*length_));
  }
  return std::move(text.append("\r\n").append(request_.body));
}

}  // namespace airlock::http
