#pragma once

#include <functional>
#include <utility>

#include "base/untrusted_json.hpp"

namespace airlock::cli::mcp {

namespace rpc_error {
inline constexpr int parse = -32700;
inline constexpr int request = -32600;
inline constexpr int method = -32601;
inline constexpr int parameters = -32602;
}  // namespace rpc_error

/// Reads a client's JSON-RPC messages, one on each line, from pieces of any size.
class RpcReader {
 public:
  /// A notification's `id` is null. `parameters` is an object.
  using Accept =
      std::function<void(const Json& id, const std::string& method, const Json& parameters)>;
  /// Gets the error that the client is owed for a malformed line.
  using Refuse = std::function<void(const Json& id, int code, const std::string& message)>;

  RpcReader(Accept accept, Refuse refuse)
      : accept_(std::move(accept)), refuse_(std::move(refuse)) {}

  void take(std::string_view bytes) {
    while (!bytes.empty()) {
      const std::string_view part = bytes.substr(0, bytes.find('\n'));
      if (!skipping_) line_ += part;
      if (line_.size() > line_bytes_max) {
        refuse_(nullptr, rpc_error::request, "a message may have at most 8 MiB");
        line_.clear();
        skipping_ = true;
      }
      if (part.size() == bytes.size()) break;
      bytes.remove_prefix(part.size() + 1);
      take_line(std::exchange(line_, {}));
      skipping_ = false;
    }
  }

  /// The last line needs no line end.
  void finish() { take_line(std::exchange(line_, {})); }

 private:
  static constexpr std::size_t line_bytes_max = 8 * 1024 * 1024;

  void take_line(std::string_view line) {
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) return;
    Json message;
    try {
      message = parse_untrusted_json(line);
    } catch (const Failure& failure) {
      return refuse_(nullptr, rpc_error::parse, failure.what());
    }
    if (!message.is_object()) {
      return refuse_(nullptr, rpc_error::request, "send one object on each line, and no batches");
    }
    if (message.contains("result") || message.contains("error")) return;  // An unexpected response.

    const bool is_request = message.contains("id");
    const bool has_good_id = message["id"].is_string() || message["id"].is_number_integer();
    const Json id = has_good_id ? message["id"] : Json();
    if (message["jsonrpc"] != "2.0" || !message["method"].is_string() ||
        is_request != has_good_id) {
      return refuse_(
          id, rpc_error::request,
          R"(a request needs "jsonrpc": "2.0", a method, and a string or integer as id)");
    }
    Json& parameters = message["params"];
    if (parameters.is_null()) parameters = Json::object();
    if (parameters.is_object())
      return accept_(id, message["method"].get<std::string>(), parameters);
    if (is_request) refuse_(id, rpc_error::parameters, "params must be an object");
  }

  Accept accept_;
  Refuse refuse_;
  std::string line_;
  bool skipping_ = false;
};

}  // namespace airlock::cli::mcp
