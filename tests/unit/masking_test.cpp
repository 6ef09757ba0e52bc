#include "events/masking.hpp"

#include <catch2/catch.hpp>

namespace airlock::testing {
namespace {

TEST_CASE("passwords are masked, and nothing else is") {
  const std::vector<std::pair<std::string, std::string>> masked{
      {"git clone https://ann:hunter2@host/r.git", "git clone https://ann:***@host/r.git"},
      {"redis://:hunter2@host:6379", "redis://:***@host:6379"},
      {"https://ann@mail.org:p@ss@host/a@b", "https://ann@mail.org:***@host/a@b"},
      {"https://ann:a/b+c?d@host", "https://ann:***@host"},
      {"https://ann:1234@host", "https://ann:***@host"},
      {R"('https://ann:it'"'"'s me@host/r' 'x@y')", "'https://ann:***@host/r' 'x@y'"},
      {R"('https://ann:1'"'"'s@host/r')", "'https://ann:***@host/r'"},
      {"'https://ann:12 monkeys@host/r'", "'https://ann:***@host/r'"},
      {"https://ghp_0123456789abcdefghij@host", "https://***@host"},
      {"https://ghp_0123456789abcdefghij:x-oauth-basic@host", "https://***:***@host"},
      {"a://u:1x@h,b://v:2y@i", "a://u:***@h,b://v:***@i"},
      {"printf %s 'username=ann\npassword=a b'\"'\"'c\n\n' | git credential approve",
       "printf %s 'username=ann\npassword=***\n\n' | git credential approve"},
      {R"(printf 'username=ann\npassword=x\n')", R"(printf 'username=ann\npassword=***\n')"},
  };
  for (const auto& [given, stored] : masked) CHECK(mask_passwords(given) == stored);

  for (const char* plain :
       {"", "://", "https://", "http://host:8080", "http://host:8080/@scope/name", "ssh://git@host",
        "http://[::1]:80/a@b", "curl http://host:$PORT; mail ann@host", "'http://host:80' 'a@b'",
        "grep password= file", "https://a-long-name-for-a-host.example.org/a:b@c"}) {
    CHECK(mask_passwords(plain) == plain);
  }
}

}  // namespace
}  // namespace airlock::testing
