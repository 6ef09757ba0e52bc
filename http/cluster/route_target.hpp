#pragma once

#include "http/transport/message.hpp"

namespace airlock::http {

/// What a request's head says about the node that must serve it.
struct RouteTarget {
  enum class Kind {
    service,     ///< Any node serves it, and no tenant pays for it.
    shared,      ///< Any node serves it.
    sandbox,     ///< The owner of `id` does. So it is with the next two.
    wake,        ///< It needs room for a VM.
    move,        ///< It must not hold up the sandbox's move.
    signed_url,  ///< Only the owner can tell that it is for its sandbox.
    create,
    build,  ///< Of the template `template_name`, and with the job's `id`, if it names them.
  };
  /// How its client expects to be refused.
  enum class Dialect { management, data, e2b, connect_unary, connect_stream };
  /// Who answers in the end.
  enum class Audience { api, session, envd, port };

  Kind kind = Kind::service;
  Dialect dialect = Dialect::management;
  Audience audience = Audience::api;
  std::string id;  ///< It is well formed.
  std::string template_name;

  [[nodiscard]] Response refusal(const Error& error, const std::string& request_id) const;
};

/// `domain` is the one below which guests' ports have host names.
RouteTarget route_target_of(const Request& request, std::string_view domain);

}  // namespace airlock::http
