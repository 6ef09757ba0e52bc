#include "tests/support/catch.hpp"

#include "network/dns/dns_message.hpp"
#include "tests/unit/network/destinations.hpp"

namespace airlock::testing {
namespace {

using namespace std::string_literals;

constexpr std::size_t header_bytes = 12;

TEST_CASE("a DNS query is answered with its own id and question") {
  const std::string question = "\1A\4test\0\0\1\0\1"s;
  const std::string packet = "\x12\x34\1\0\0\1\0\0\0\0\0\1"s + question + "an EDNS record";
  const net::DnsQuery query = net::parse_dns_query(packet).value();
  CHECK(query.name == "a.test");
  CHECK(dns_answer(query, net::DnsStatus::found, {address("1.2.3.4")}) ==
        "\x12\x34\x81\x80\0\1\0\1\0\0\0\0"s + question + "\xc0\x0c\0\1\0\1\0\0\0\5\0\4\1\2\3\4"s);
  for (std::size_t size = 0; size < header_bytes + question.size(); ++size)
    CHECK_FALSE(net::parse_dns_query(packet.substr(0, size)));
  CHECK_FALSE(net::parse_dns_query(packet.substr(0, header_bytes) + "\xc0\x0c\0\1\0\1"s));
}

TEST_CASE("a relayed DNS answer loses the addresses that came with it") {
  const std::string question = "\1a\4test\0\0\x0f\0\1"s;
  const net::DnsQuery query =
      net::parse_dns_query("\x12\x34\1\0\0\1\0\0\0\0\0\0"s + question).value();
  const std::string exchanger = "\xc0\x0c\0\x0f\0\1\0\0\0\5\0\4\0\1\xc0\x0c"s;
  const std::string theirs = "\x99\x99\x81\x80\0\1\0\1\0\0\0\1"s + question + exchanger;
  CHECK(relayed_dns_answer(query, theirs + "\xc0\x0c\0\1\0\1\0\0\0\5\0\4\x0a\0\0\1"s) ==
        "\x12\x34\x81\x80\0\1\0\1\0\0\0\0"s + question + exchanger);
  for (std::size_t lost = 1; lost <= exchanger.size(); ++lost) {
    CHECK(relayed_dns_answer(query, theirs.substr(0, theirs.size() - lost)) ==
          dns_answer(query, net::DnsStatus::failed));
  }
}

TEST_CASE("a reverse look-up is known by its address") {
  CHECK(net::reverse_lookup_address("4.3.2.1.in-addr.arpa") == address("1.2.3.4"));
  CHECK(net::reverse_lookup_address(
            "1.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.8.b.d.0.1.0.0.2.ip6.arpa") ==
        address("2001:db8::1"));
  CHECK_FALSE(net::reverse_lookup_address("a.test"));
}

}  // namespace

}  // namespace airlock::testing
