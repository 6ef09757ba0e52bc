#include "tests/support/catch.hpp"

#include "tests/support/helpers.hpp"
#include "tests/support/issuer.hpp"

namespace airlock::testing {
namespace {

TEST_CASE("an attachment token opens its own session for five minutes") {
  Issuer issuer;
  const Instant start = issuer.clock.time;
  const std::string token = issuer.credentials.attachment_token("proc_a", issuer.add("a")).text;
  const auto verdict = [&](const std::string& text, const char* session, Duration age = {}) {
    issuer.clock.time = start + age;
    return refusal_of([&] { std::ignore = issuer.credentials.require_attachment(text, session); });
  };
  CHECK(verdict(token, "proc_a", std::chrono::minutes(5) - Duration(1)) == "none");
  CHECK(verdict(token, "proc_a", std::chrono::minutes(5)) == "unauthorized");
  CHECK(verdict(token, "proc_b") == "forbidden");
  Issuer other("other");
  CHECK(verdict(other.credentials.attachment_token("proc_a", other.add("a")).text, "proc_a") ==
        "unauthorized");
  CHECK(verdict("alk_a", "proc_a") == "invalid_request");
  CHECK_FALSE(issuer.credentials.is_api_token(token));
  for (std::size_t index = 4; index < token.size(); ++index) {
    std::string altered = token;
    altered[index] = altered[index] == 'f' ? '0' : 'f';
    CHECK(verdict(altered, "proc_a") == "unauthorized");
  }
  issuer.revoke("a", Descendants::kept);
  CHECK(verdict(token, "proc_a") == "unauthorized");
}

TEST_CASE("a handle is good for one purpose and sandbox, and cannot pass for another token's") {
  constexpr auto access = http::Handle::access;
  constexpr auto traffic = http::Handle::traffic;
  Issuer issuer;
  const http::Credentials& credentials = issuer.credentials;
  const ApiToken& source = issuer.add("a");
  const std::string handle = credentials.handle(access, "sbx_1", source);
  CHECK(credentials.source_of(access, "sbx_1", handle) == &source);
  CHECK(credentials.source_of(access, "sbx_2", handle) == nullptr);
  CHECK(credentials.source_of(traffic, "sbx_1", handle) == nullptr);
  issuer.revoke("a", Descendants::kept);
  CHECK(credentials.source_of(access, "sbx_1", handle) == nullptr);
  const std::string tag = to_hex(TokenTable::tag_of(issuer.add("b")));
  CHECK(credentials.source_of(access, "sbx_1", tag + handle.substr(tag.size())) == nullptr);
}

TEST_CASE("a server finds its own tokens in any text, and no other server's") {
  Issuer ours;
  Issuer theirs("other");
  for (Issuer* maker : {&ours, &theirs}) {
    const ApiToken& source = maker->add(std::string(64, maker == &ours ? '1' : '2'));
    for (const std::string& token :
         {"alk_" + source.id, maker->credentials.attachment_token("proc_a", source).text}) {
      CHECK(ours.credentials.appear_in(token) == (maker == &ours));
      CHECK(ours.credentials.appear_in("dpt_alk_" + token + "00") == (maker == &ours));
      CHECK_FALSE(ours.credentials.appear_in("padding " + token.substr(0, token.size() - 2)));
    }
  }
}

TEST_CASE("a given token of any length is found in a text, in both spellings") {
  const std::string secret(GENERATE(32, 64, 128), 'a');
  Issuer issuer;
  http::Credentials& credentials = issuer.credentials;
  credentials.accept_given("alk_" + secret, {});
  CHECK(credentials.appear_in("alk_" + secret));
  CHECK(credentials.appear_in("key=e2b_" + secret + "; other"));
  CHECK_FALSE(credentials.appear_in("padding alk_" + secret.substr(1)));
  CHECK_FALSE(credentials.caller_with("alk_"));
}

TEST_CASE("a cursor fits only its own list") {
  const Issuer issuer;
  const http::Credentials& credentials = issuer.credentials;
  const std::string place("\0\xff place", 8);
  const std::string cursor = credentials.cursor("sandboxes", place);
  CHECK(credentials.read_cursor("sandboxes", cursor) == place);
  CHECK_THROWS(credentials.read_cursor("processes", cursor));
  for (std::size_t size = 0; size < cursor.size(); ++size) {
    CHECK_THROWS_AS(credentials.read_cursor("sandboxes", cursor.substr(0, size)), Failure);
  }
}

}  // namespace
}  // namespace airlock::testing
