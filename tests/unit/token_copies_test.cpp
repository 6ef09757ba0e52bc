#include <catch2/catch.hpp>

#include "actors/tenant_requests.hpp"
#include "events/support/crypto.hpp"
#include "events/support/threads.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

TEST_CASE("a cluster's older copy of a token does not undo its revocation") {
  const TemporaryFolder folder;
  const AccessStore store(folder.path);
  const ApiToken good{.id = "tok_a", .tenant = "blue", .sha256 = to_hex(sha256("secret"))};
  ApiToken revoked = good;
  revoked.revoked_at = some_time;
  store.put(revoked);

  Threads threads;
  TenantRequests tenants(threads.runtime(), store);
  const auto body = [&]() -> Task<void> {
    tenants.mirror(good);
    co_return;
  };
  threads.run(body());
  REQUIRE(tenants.token_with("secret") != nullptr);
  CHECK(tenants.token_with("secret")->revoked_at == some_time);
}

}  // namespace
}  // namespace airlock::testing
