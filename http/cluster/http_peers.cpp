#include "http/cluster/http_peers.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "base/run_on.hpp"
#include "base/socket_stream.hpp"
#include "http/transport/answer_reader.hpp"
#include "http/transport/wire.hpp"

namespace airlock::http {
namespace {

// Calls and their answers are CBOR, whose strings need not be UTF-8.
constexpr const char* call_media_type = "application/cbor";

std::string to_cbor(const Json& json) {
  std::string bytes;
  Json::to_cbor(json, bytes);
  return bytes;
}

std::string node_request_head(std::string_view method, std::string_view token) {
  return fmt::format("{} /cluster/v1/calls HTTP/1.1\r\nhost: airlock\r\n{}: {}\r\n", method,
                     node_token_header, token);
}

Task<bool> hand_to_joiner(cluster::Peers::Joiner joiner, Json arguments, Wire& caller) {
  probe_when_quiet(caller.socket());
  co_await SocketStream(caller.socket()).write("HTTP/1.1 101 Switching Protocols\r\n\r\n");
  co_await error_from(joiner(std::move(arguments), caller.socket()));
  co_return false;
}

}  // namespace

HttpPeers::HttpPeers(const Runtime& runtime, std::string key, std::string trusted_certificate_file)
    : clock_(runtime.clock),
      token_(to_hex(hmac_sha256(key, "node\nrequest"))),
      answer_mark_(to_hex(hmac_sha256(key, "node\nanswer"))),
      links_(runtime, std::move(trusted_certificate_file),
             node_request_head("HEAD", token_) + "\r\n") {}

Task<Json> HttpPeers::call(cluster::Member node, std::string verb, Json arguments,
                           Duration timeout) {
  Json outcome;
  try {
    outcome = co_await clock_.within(
        timeout, exchange(node, to_cbor({{"verb", verb}, {"arguments", std::move(arguments)}})),
        {Errc::service_unavailable, "timed out"});
  } catch (const std::exception& exception) {
    links_.drop_idle(node.url);
    throw Failure(node_unavailable(node.name, exception));
  }
  if (outcome.contains("error")) throw Failure(outcome["error"].get<Error>());
  co_return std::move(outcome["result"]);
}

Task<std::shared_ptr<PeerLink>> HttpPeers::send(const cluster::Member& node, std::string body) {
  std::shared_ptr<PeerLink> link = co_await links_.take(node.url);
  co_await link->write(fmt::format("{}{}: {}\r\ncontent-type: {}\r\ncontent-length: {}\r\n\r\n{}",
                                   node_request_head("POST", token_), addressee_header, node.name,
                                   call_media_type, body.size(), body));
  co_return link;
}

Task<void> HttpPeers::join(cluster::Member node, std::string verb, Json arguments,
                           asio::ip::tcp::socket& client) {
  const std::shared_ptr<PeerLink> link =
      co_await send(node, to_cbor({{"verb", verb}, {"arguments", std::move(arguments)}}));
  AnswerReader answer(*link, false);
  co_await answer.read_head();
  if (answer.status() != switching_protocols)
    throw Failure(Errc::service_unavailable, "node " + node.name + " does not take " + verb);
  const Executor thread = links_.data_thread();
  co_await run_on(thread, link->borrow_for(carry_calls(moved_to(thread, client), *link,
                                                       answer.take_unparsed())));
}

Task<Json> HttpPeers::exchange(const cluster::Member& node, std::string body) {
  std::shared_ptr<PeerLink> link = co_await send(node, std::move(body));
  AnswerReader answer(*link, false);
  co_await answer.read_head();
  if (answer.status() != 200 || answer.header("content-type") != call_media_type) {
    throw Failure(Errc::service_unavailable,
                  fmt::format("{} answers with status {}", node.url, answer.status()));
  }
  const std::string bytes = co_await answer.read_whole_body(SIZE_MAX);
  if (answer.leaves_server_reusable()) links_.give_back(std::move(link));
  co_return Json::from_cbor(bytes);
}

bool HttpPeers::is_from_node(const Request& request) const {
  return equal_in_constant_time(request.header(node_token_header).value_or(""), token_);
}

Task<Response> HttpPeers::receive(Request request) const {
  Response response{.status = 204, .served = {.api = "peer", .route = "probe"}};
  if (request.method == "HEAD") co_return response;
  Json outcome;
  try {
    std::string bytes;
    for (std::string part; !(part = co_await request.read_body()).empty();) bytes += part;
    Json asked = Json::from_cbor(bytes);
    response.served.route = asked.at("verb").get<std::string>();
    if (const Joiner* found = joiner(response.served.route)) {
      response.status = switching_protocols;
      response.take_over = std::bind_front(hand_to_joiner, *found, asked.at("arguments"));
      co_return response;
    }
    Json result = co_await answer(response.served.route, std::move(asked.at("arguments")));
    outcome["result"] = std::move(result);
  } catch (const std::exception& exception) {
    const Error error = error_of(exception);
    if (error.code == Errc::internal) response.served.fault = error.message;
    outcome["error"] = error;
  }
  response.status = 200;
  response.headers = {{"Content-Type", call_media_type}};
  response.body = to_cbor(outcome);
  co_return response;
}

Error node_unavailable(const std::string& node, const std::exception& cause) {
  std::string reason = cause.what();
  if (const auto* system = dynamic_cast<const boost::system::system_error*>(&cause)) {
    const bool was_cut = system->code() == asio::error::operation_aborted;
    reason = was_cut ? "timed out" : system->code().message();
  } else if (error_of(cause).code == Errc::operation_failed) {
    reason = "the connection was lost";
  }
  return {Errc::service_unavailable,
          fmt::format("node {} does not answer: {}", node, reason),
          {{"node", node}}};
}

}  // namespace airlock::http
