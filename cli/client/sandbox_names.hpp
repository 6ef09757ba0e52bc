#pragma once

#include "cli/client/api_client.hpp"

namespace airlock::cli {

/// The last 12 hex digits of an id. Its first ones are a time, which many ids share.
std::string short_id(std::string_view id);

/// The name in the API's description of a sandbox. Empty if it has none.
std::string sandbox_name(const Json& sandbox);

/// Resolves typed names and id prefixes. It lists the sandboxes at most once, and only if needed.
class SandboxNames {
 public:
  enum class Among { existing, deleted_too };

  explicit SandboxNames(ApiClient& client, Among among = Among::existing)
      : client_(client), among_(among) {}

  /// The id for a whole id, else a name, else the start of an id or of a short id. Deleted
  /// sandboxes count only if no other fits. Throws `not_found`, or `conflict` with the candidates.
  std::string resolve(const std::string& reference);

  /// The sandboxes that are not deleted, newest first.
  const std::vector<Json>& existing();

  [[nodiscard]] ApiClient& client() const { return client_; }

 private:
  ApiClient& client_;
  Among among_;
  std::optional<std::vector<Json>> existing_;
};

std::string resolve_sandbox(const Endpoint& server, const std::string& reference);

}  // namespace airlock::cli
