#pragma once

#include "base/byte_stream.hpp"
#include "service/request_context.hpp"

namespace airlock {

/// An open port, as it was when it was looked up.
struct OpenPort {
  std::string sandbox;
  std::string tenant;
  Exposure exposure;  ///< Not `open`, if only the sandbox's Ingress has opened the port.
  bool is_public = false;
};

/// The port of E2B's code interpreter. It runs any code it is sent, so no Ingress makes it public.
inline constexpr int interpreter_port = 49999;

/// Looks a port up as E2B's clients expect: it is open unless it has been closed explicitly.
std::optional<OpenPort> port_unless_closed(const Sandbox& sandbox, int port);

Error port_not_open(const std::string& sandbox, int port);

/// A connection to a guest's port. Any thread may read and write, but drop it on the I/O thread.
class PortConnection : public ByteStream {
 public:
  /// The data thread that carries its bytes. Calls from another cost a trip there.
  [[nodiscard]] virtual const Executor& thread() const = 0;
};

/// What clients can do with the ports of guests. Refusals are thrown.
class PortRequests {
 public:
  /// Per sandbox. It is below the guest link's limit on pipes, so that file calls still get one.
  static constexpr int connections_max = 192;

  explicit PortRequests(const RequestContext& context) : context_(context) {}

  /// Opens or closes a port. A replay changes nothing, and reports what was asked for.
  Task<Exposure> change(Caller caller, std::optional<Idempotency> idempotency, std::string sandbox,
                        PortChanged wanted) const;

  /// Throws the same `not_found` for a closed port and an unknown sandbox. It checks nobody's
  /// right.
  Task<OpenPort> find(std::string sandbox, int port) const;

  /// Returns once the port has been closed, or is no longer public as it was.
  Task<void> withdrawal(OpenPort port) const;

  /// Connecting and traffic count as access. Throws `operation_failed` if nothing listens.
  /// The connection ends with the guest's link.
  Task<std::unique_ptr<PortConnection>> connect(Cause cause, OpenPort port);

 private:
  class Connection;

  RequestContext context_;
  /// By sandbox. Shared with the connections, which can outlive this at shutdown.
  std::shared_ptr<std::map<std::string, int>> connections_ =
      std::make_shared<std::map<std::string, int>>();
};

}  // namespace airlock
