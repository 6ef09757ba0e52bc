#include <catch2/catch.hpp>

#include "network/attempt_tally.hpp"
#include "network/dns_message.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

using namespace std::string_literals;

Address address(const char* text) { return boost::asio::ip::make_address_v4(text); }

std::vector<Destination> destinations(std::initializer_list<const char*> texts) {
  std::vector<Destination> parsed;
  for (const char* text : texts) parsed.push_back(parse_destination(text).value());
  return parsed;
}

TEST_CASE(
    "no policy reaches a host, private or link-local address that the operator has not named") {
  const EgressRules open({true, destinations({"0.0.0.0/0", "inside.test"})});
  const ReservedAddresses reserved{.of_host = {address("203.0.113.1")}};
  for (const char* text :
       {"0.0.0.0", "10.255.255.255", "100.64.0.1", "127.0.0.1", "127.255.0.1", "169.254.169.254",
        "168.63.129.16", "172.16.0.0", "172.31.255.255", "192.0.0.192", "192.168.1.1", "198.19.0.1",
        "224.0.0.1", "255.255.255.255", "203.0.113.1"}) {
    CAPTURE(text);
    CHECK_FALSE(open.allows(address(text), "", reserved));
    CHECK_FALSE(open.allows(address(text), "inside.test", reserved));
    const ReservedAddresses named{reserved.of_host, {parse_range(text).value()}};
    CHECK(open.allows(address(text), "", named));
    CHECK_FALSE(EgressRules({}).allows(address(text), "", named));
  }
  for (const char* text :
       {"9.255.255.255", "11.0.0.0", "172.15.255.255", "172.32.0.0", "223.1.1.1"}) {
    CHECK(open.allows(address(text), "", reserved));
  }
}

TEST_CASE("a ceiling takes from any policy, and adds to none") {
  const EgressRules ceiling({false, destinations({"a.test", "203.0.113.5"})});
  const EgressRules open({true, destinations({"b.test", "203.0.113.6"})}, &ceiling);
  CHECK(open.allows_name("a.test"));
  CHECK(open.allows(address("203.0.113.9"), "a.test", {}));
  CHECK(open.allows(address("203.0.113.5"), "", {}));
  CHECK_FALSE(open.allows_name("b.test"));
  CHECK_FALSE(open.allows(address("203.0.113.6"), "", {}));
  CHECK_FALSE(EgressRules({}, &ceiling).allows(address("203.0.113.5"), "a.test", {}));
}

TEST_CASE("where allowances prevail, they still open no reserved address") {
  const EgressRules rules(
      {true, destinations({"203.0.113.5", "10.0.0.1"}), destinations({"203.0.113.0/24"}), true});
  CHECK(rules.allows(address("203.0.113.5"), "", {}));
  CHECK_FALSE(rules.allows(address("203.0.113.6"), "", {}));
  CHECK_FALSE(rules.allows(address("10.0.0.1"), "", {}));
}

TEST_CASE("address denials beat address allowances, which beat names") {
  const EgressRules rules({false, destinations({"203.0.113.0/28", "*.a.test", "::/0"}),
                           destinations({"203.0.113.5", "no.a.test"})});
  CHECK_FALSE(rules.allows(address("203.0.113.5"), "x.a.test", {}));
  CHECK(rules.allows(address("203.0.113.6"), "no.a.test", {}));
  CHECK(rules.allows(address("203.0.113.99"), "x.y.a.test", {}));
  for (const char* name : {"", "a.test", "xa.test", "no.a.test", "x.a.test.evil"}) {
    CHECK_FALSE(rules.allows(address("203.0.113.99"), name, {}));
  }
}

TEST_CASE("a name that the resolver would take for an address is no name") {
  for (const char* text : {"127.1", "2130706433", "0x7f000001", "a..b", "", ".", "a b", "a\r\nb"}) {
    CHECK_FALSE(parse_host_name(text));
  }
  CHECK(parse_host_name("PyPI.org.") == "pypi.org");
}

TEST_CASE("a DNS query is answered with its own id and question") {
  const std::string question = "\1A\4test\0\0\1\0\1"s;
  const std::string packet = "\x12\x34\1\0\0\1\0\0\0\0\0\1"s + question + "an EDNS record";
  const DnsQuery query = parse_dns_query(packet).value();
  CHECK(query.name == "a.test");
  CHECK(dns_answer(query, DnsStatus::found, {address("1.2.3.4")}) ==
        "\x12\x34\x81\x80\0\1\0\1\0\0\0\0"s + question + "\xc0\x0c\0\1\0\1\0\0\0\5\0\4\1\2\3\4"s);
  for (std::size_t size = 0; size < dns_header_bytes + question.size(); ++size) {
    CHECK_FALSE(parse_dns_query(packet.substr(0, size)));
  }
  CHECK_FALSE(parse_dns_query(packet.substr(0, dns_header_bytes) + "\xc0\x0c\0\1\0\1"s));
}

TEST_CASE("a day's flood is counted in full, in about one small event a minute") {
  AttemptTally tally;
  std::uint64_t made = 0;
  std::uint64_t counted = 0;
  int events = 0;
  for (Instant now = some_time; now < some_time + std::chrono::hours(24); ++events) {
    for (int port = 0; port < 20; ++port, ++made) tally.add({.port = port});
    tally.add({.port = 443, .allowed = true});
    now += tally.delay(now);
    const NetworkObserved event = tally.take(now);
    REQUIRE(std::ssize(event.attempts) == AttemptTally::rows_max + 1);
    counted += event.other_denied + AttemptTally::rows_max;
  }
  CHECK(counted == made);
  CHECK(events == Approx(24 * 60 + AttemptTally::burst).margin(2));
}

}  // namespace
}  // namespace airlock::testing
