#include "tests/support/catch.hpp"

#include "tests/support/helpers.hpp"
#include "tests/support/issuer.hpp"

namespace airlock::testing {
namespace {

std::string good_tokens_of(const Issuer& issuer) {
  std::string ids;
  for (const auto& [id, token] : issuer.tokens.all()) {
    if (issuer.tokens.is_good(token)) ids += id;
  }
  return ids;
}

TEST_CASE("a revocation reaches all descendants, in whatever order a node learns of them") {
  // `a` made `b`, which made `c`. `d` is no relation. `!` is the revocation of `a`.
  std::string order = "!abcd";
  do {
    if (order.find('!') < order.find('a')) continue;
    Issuer issuer;
    for (const char step : order) {
      if (step == '!') {
        issuer.revoke("a", Descendants::revoked);
      } else {
        issuer.add({step}, step == 'b' ? "a" : (step == 'c' ? "b" : "system"));
      }
    }
    CAPTURE(order);
    CHECK(good_tokens_of(issuer) == "d");
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("tokens that were kept still end with an earlier maker") {
  Issuer issuer;
  issuer.add("a");
  issuer.add("b", "a");
  issuer.add("c", "b");
  issuer.add("d", "b", TokenKind::console);
  issuer.add("e", "a", TokenKind::first);
  issuer.revoke("b", Descendants::kept);
  CHECK(good_tokens_of(issuer) == "ace");
  issuer.revoke("a", Descendants::revoked);
  CHECK(good_tokens_of(issuer) == "e");
}

TEST_CASE("a cluster's older copy of a token does not undo its revocation") {
  Issuer issuer;
  issuer.add("a");
  issuer.revoke("a", Descendants::kept);
  issuer.add("a");
  CHECK(good_tokens_of(issuer).empty());
}

TEST_CASE("what uses a token is told of its end once, and nothing else is") {
  Issuer issuer;
  std::string rung;
  const auto use = [&](const ApiToken& token) {
    return issuer.tokens.at_end_of(token, [&rung, &token] { rung += token.id; });
  };
  const std::array alarms{use(issuer.add("a")), use(issuer.add("b", "a")), use(issuer.add("c")),
                          use(issuer.add("d", "", TokenKind::given))};
  use(issuer.add("e", "a"));
  issuer.revoke("a", Descendants::revoked);
  issuer.revoke("a", Descendants::revoked);
  CHECK(rung == "ab");
  issuer.tokens.set_outdated(true);
  CHECK(rung == "abc");
  CHECK(refusal_of([&] { issuer.tokens.require_good(issuer.add("c")); }) == "service_unavailable");
}

}  // namespace
}  // namespace airlock::testing
