#pragma once

#include "projections/usage_history.hpp"
#include "service/request_context.hpp"

namespace airlock {

/// What clients can learn about a sandbox's guest. Refusals are thrown.
class GuestRequests {
 public:
  explicit GuestRequests(const RequestContext& context) : context_(context) {}

  Task<protocol::Usage> usage(Caller caller, std::string sandbox) const;

  /// The guest's recent usage, oldest first, and up to date if it runs. Empty if it has no VM.
  Task<std::vector<UsageSample>> usage_history(Caller caller, std::string sandbox) const;

  // The methods below check no rights: they serve holders of a sandbox's own tokens.

  /// Returns a Sandbox in the phase `absent` if there has never been one with that id.
  Task<Sandbox> find(std::string sandbox) const;

  /// The ids of all existing sandboxes, by tenant, newest first.
  Task<std::map<std::string, std::vector<std::string>>> ids_by_tenant() const;

  /// The variables that its commands get.
  Task<Environment> environment(Sandbox sandbox) const;

  /// Adds the variables with which programs trust the gateway, if that intercepts.
  Task<void> add_trust(std::string sandbox, Environment& variables) const;

  /// Returns once the sandbox has begun to pause, stop or go, or has died.
  Task<void> halt(std::string sandbox) const;

 private:
  RequestContext context_;
};

}  // namespace airlock
