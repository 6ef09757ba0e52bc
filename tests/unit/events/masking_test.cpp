#include "events/masking.hpp"

#include "tests/support/catch.hpp"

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
      {"curl https://ann:$ABC/pw@host", "curl https://ann:***@host"},
      {"curl https://a,n&n:pw@host", "curl https://a,n&n:***@host"},
      {"cat <<END\npassword=a b\nEND", "cat <<END\npassword=***\nEND"},
      {"git clone 'https://ann:12 monkeys@host/r'", "git clone 'https://ann:***@host/r'"},
      {"git clone https://ann:1234/pw@host/r", "git clone https://ann:***@host/r"},
      {"'git' 'push' 'https://ann:1234#pw@host/r'", "'git' 'push' 'https://ann:***@host/r'"},
      {"git clone https://ann:a@b/pw@host/r", "git clone https://ann:***@host/r"},
      {R"('https://o'"'"'neil:pw@host/r')", R"('https://o'"'"'neil:***@host/r')"},
      {R"(curl "https://ann:a b@host" x@y)", R"(curl "https://ann:***@host" x@y)"},
      {"URL=postgres://ann:2024&a,b@host/db", "URL=postgres://ann:***@host/db"},
      {"postgres://ann:$ecret#x@host/db", "postgres://ann:***@host/db"},
      {"'https://ann:12 \"x@host/r'", "'https://ann:***@host/r'"},
      {"# don't\necho 'host=h\npassword=a b\n\n'", "# don't\necho 'host=h\npassword=***\n\n'"},
      {"https://ann:a b@host", "https://ann:***@host"},
      {"https://ghp_0123456789abcdefghij@host", "https://***@host"},
      {"https://ghp_0123456789abcdefghij:x-oauth-basic@host", "https://***:***@host"},
      {"a://u:1x@h,b://v:2y@i", "a://u:***@h,b://v:***@i"},
      {"printf %s 'username=ann\npassword=a b'\"'\"'c\n\n' | git credential approve",
       "printf %s 'username=ann\npassword=***\n\n' | git credential approve"},
      {R"(printf 'username=ann\npassword=x\n')", R"(printf 'username=ann\npassword=***\n')"},
      {R"(printf 'password=x\nhost=h' | git credential approve)",
       R"(printf 'password=***\nhost=h' | git credential approve)"},
      {"echo \"host=h\npassword=x\" | git credential approve; rm -r work",
       "echo \"host=h\npassword=***\" | git credential approve; rm -r work"},
      {"git credential approve <<END\npassword=a b\nEND",
       "git credential approve <<END\npassword=***\nEND"},
      {"set -e\npassword='a b' && deploy", "set -e\npassword=*** && deploy"},
  };
  for (const auto& [given, stored] : masked) CHECK(mask_passwords(given) == stored);

  for (const char* plain :
       {"", "://", "https://", "http://host:8080", "http://host:8080/@scope/name", "ssh://git@host",
        "http://[::1]:80/a@b", "curl http://host:$PORT; mail ann@host", "'http://host:80' 'a@b'",
        "set -e\npassword=$(cat file) && deploy", "curl http://host:$PORT/@vite/client",
        "skopeo inspect docker://alpine:3.19@sha256:abc",

        R"(echo "http://host:3000 as ann@host")", "git clone http://host:3000/@scope/r.git",
        "grep 'password=.*' file", R"({"url":"https://example.org","mail":"ann@host"})",
        "f('url=http://host:80','ann@host')", "grep password= file",
        "https://a-long-name-for-a-host.example.org/a:b@c"}) {
    CHECK(mask_passwords(plain) == plain);
  }
}

TEST_CASE("an argument of git is masked as in a script that runs it") {
  CHECK(mask_arguments({"/usr/bin/git", "clone", "https://ann:1234/pw@host/r"}).back() ==
        "https://ann:***@host/r");
}

}  // namespace
}  // namespace airlock::testing
