#include "http/credentials.hpp"

#include <catch2/catch.hpp>

#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

TEST_CASE("an attachment token opens its own session for five minutes") {
  const http::Credentials credentials("key");
  const std::string token = credentials.attachment_token("proc_a", some_time).text;
  const auto verdict = [&](const std::string& text, const char* session, Duration age = {}) {
    return refusal_of([&] { credentials.require_attachment(text, session, some_time + age); });
  };
  CHECK(verdict(token, "proc_a", std::chrono::minutes(5) - Duration(1)) == "none");
  CHECK(verdict(token, "proc_a", std::chrono::minutes(5)) == "unauthorized");
  CHECK(verdict(token, "proc_b") == "forbidden");
  CHECK(verdict(http::Credentials("other").attachment_token("proc_a", some_time).text, "proc_a") ==
        "unauthorized");
  CHECK(verdict(credentials.administrator_token(), "proc_a") == "invalid_request");
  CHECK_FALSE(credentials.is_api_token(token));
  for (std::size_t index = 4; index < token.size(); ++index) {
    std::string altered = token;
    altered[index] = altered[index] == 'f' ? '0' : 'f';
    CHECK(verdict(altered, "proc_a") == "unauthorized");
  }
}

TEST_CASE("a server finds its own tokens in any text, and no other server's") {
  const http::Credentials ours("key");
  const http::Credentials theirs("other");
  for (const http::Credentials* maker : {&ours, &theirs}) {
    for (const std::string& token :
         {maker->administrator_token(), maker->attachment_token("proc_a", some_time).text}) {
      CHECK(ours.appear_in(token) == (maker == &ours));
      CHECK(ours.appear_in("dpt_alk_" + token + "00") == (maker == &ours));
      CHECK_FALSE(ours.appear_in("padding " + token.substr(0, token.size() - 2)));
    }
  }
}

TEST_CASE("a given token of any length is found in a text, in both spellings") {
  const std::string secret(GENERATE(32, 64, 128), 'a');
  const http::Credentials credentials("key", nullptr, "alk_" + secret);
  CHECK(credentials.appear_in("alk_" + secret));
  CHECK(credentials.appear_in("key=e2b_" + secret + "; other"));
  CHECK_FALSE(credentials.appear_in("padding alk_" + secret.substr(1)));
  CHECK_FALSE(http::Credentials("key").caller_with("alk_"));
}

TEST_CASE("a cursor fits only its own list") {
  const http::Credentials credentials("key");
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
