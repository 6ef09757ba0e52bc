#include "tests/support/catch.hpp"

#include "base/threads.hpp"
#include "network/dialer.hpp"
#include "tests/support/helpers.hpp"
#include "tests/unit/network/destinations.hpp"

namespace airlock::testing {
namespace {

// These are decisions only. No test dials any of the addresses.

AddressRange parsed_range(const char* text) { return AddressRange::parse(text).value(); }

Permission verdict(const EgressRules& rules, const char* text, const char* name = "",
                   int port = 443, const ReservedAddresses& reserved = {}) {
  return rules.permission(address(text), port, name, reserved);
}

TEST_CASE("no policy reaches a reserved address that the operator has not named") {
  const EgressRules rules({true, destinations({"0.0.0.0/0", "::/0", "inside.test"})});
  const ReservedAddresses reserved{
      .of_host = {parsed_range("203.0.113.1"), parsed_range("2001:db8::1")}};
  for (const char* text : {"0.0.0.0",       "10.255.255.255",  "100.64.0.1",
                           "127.0.0.1",     "127.255.0.1",     "169.254.169.254",
                           "168.63.129.16", "172.16.0.0",      "172.31.255.255",
                           "192.0.0.192",   "192.168.1.1",     "198.19.0.1",
                           "224.0.0.1",     "255.255.255.255", "203.0.113.1",
                           "34.118.224.0",  "34.118.239.255",  "::",
                           "::1",           "::10.0.0.1",      "fe80::1",
                           "fec0::1",       "fd00:ec2::254",   "ff02::1",
                           "2002:a00:1::",  "2001::1",         "64:ff9b:1::1",
                           "2001:db8::1"}) {
    CAPTURE(text);
    CHECK(verdict(rules, text, "", 443, reserved) == Permission::denied);
    CHECK(verdict(rules, text, "inside.test", 443, reserved) == Permission::denied);
    const ReservedAddresses named{reserved.of_host, {parsed_range(text)}};
    CHECK(verdict(rules, text, "", 443, named) == Permission::open);
    CHECK(verdict(EgressRules(NetworkPolicy()), text, "", 443, named) == Permission::denied);
  }
  for (const char* text : {"9.255.255.255", "11.0.0.0", "172.15.255.255", "172.32.0.0", "223.1.1.1",
                           "34.118.223.255", "34.118.240.0", "2001:db8::2", "3fff::1"}) {
    CAPTURE(text);
    CHECK(verdict(rules, text, "", 443, reserved) == Permission::open);
  }
}

TEST_CASE("a mapped or translated address is judged as the IPv4 address in it") {
  const EgressRules rules({true, {}, destinations({"203.0.113.5"})});
  for (const std::string prefix : {"::ffff:", "64:ff9b::"}) {
    CHECK(verdict(rules, (prefix + "169.254.169.254").c_str()) == Permission::denied);
    CHECK(verdict(rules, (prefix + "203.0.113.5").c_str()) == Permission::denied);
    CHECK(verdict(rules, (prefix + "203.0.113.6").c_str()) == Permission::open);
  }
}

TEST_CASE("all of IPv6 opens no IPv4, and denying all of IPv4 closes IPv6 too") {
  CHECK(verdict(EgressRules({false, destinations({"::/0"})}), "203.0.113.5") == Permission::denied);
  CHECK(verdict(EgressRules({false, destinations({"0.0.0.0/0"})}), "2001:db8::5") ==
        Permission::denied);
  CHECK(verdict(EgressRules({true, {}, destinations({"0.0.0.0/0"})}), "2001:db8::5") ==
        Permission::denied);
}

TEST_CASE("a cluster's own services stay closed inside a range that the operator has opened") {
  Dialer dialer(
      {.private_ranges = {"10.0.0.0/8", "10.0.0.3"}, .reserved = {"10.9.0.0/16", " 203.0.113.9"}},
      "key");
  Threads().run(dialer.reserve_services(
      {"https://10.0.0.2:2379", "http://10.0.0.3:8080/", "https://[2001:db8::7]/bucket"}));
  const auto reserved = dialer.reserved();
  CHECK_FALSE(reserved->contains(address("10.0.0.4"), 2379));
  CHECK_FALSE(reserved->contains(address("10.0.0.3"), 80));
  CHECK(reserved->contains(address("10.0.0.3"), 8080));
  for (const char* text :
       {"10.0.0.2", "::ffff:10.0.0.2", "2001:db8::7", "10.9.1.1", "203.0.113.9"}) {
    CAPTURE(text);
    CHECK(reserved->contains(address(text), 80));
    CHECK(refusal_of([&] { Threads().run(discard(dialer.require_public(text, 1080))); }) ==
          "invalid_request");
  }
  CHECK(refusal_of([&] { Threads().run(discard(dialer.require_public("203.0.113.10", 1080))); }) ==
        "none");
  CHECK(refusal_of([] { return Dialer({.reserved = {"a.test"}}, "key").uses_proxy(); }) ==
        "invalid_request");
}

TEST_CASE("guests with many connections leave room for those with few") {
  Dialer dialer({}, "key");
  std::vector<Dialer::Slot> slots;
  while (slots.emplace_back(dialer.take_slot(100))) {
  }
  CHECK(dialer.take_slot(0));
  slots.clear();
  CHECK(dialer.take_slot(100));
}

TEST_CASE("a ceiling takes from any policy, and adds to none") {
  const EgressRules ceiling({false, destinations({"a.test", "203.0.113.5"})});
  const EgressRules rules({true, destinations({"b.test", "203.0.113.6"})}, &ceiling);
  CHECK(rules.allows_name("a.test"));
  CHECK(verdict(rules, "203.0.113.9", "a.test") == Permission::by_name);
  CHECK(verdict(rules, "203.0.113.5") == Permission::open);
  CHECK_FALSE(rules.allows_name("b.test"));
  CHECK(verdict(rules, "203.0.113.6") == Permission::denied);
  CHECK(verdict(EgressRules(NetworkPolicy(), &ceiling), "203.0.113.5", "a.test") ==
        Permission::denied);
}

TEST_CASE("where allowances prevail, they still open no reserved address") {
  const EgressRules rules({true, destinations({"203.0.113.5", "10.0.0.1", "a.test"}),
                           destinations({"203.0.113.0/24"}), true});
  CHECK(verdict(rules, "203.0.113.5") == Permission::open);
  CHECK(verdict(rules, "203.0.113.6") == Permission::denied);
  CHECK(verdict(rules, "203.0.113.6", "a.test") == Permission::by_name);
  CHECK(verdict(rules, "10.0.0.1") == Permission::denied);
}

TEST_CASE("address denials beat address allowances, which beat names") {
  const EgressRules rules({false, destinations({"203.0.113.0/28", "*.a.test"}),
                           destinations({"203.0.113.5", "no.a.test"})});
  CHECK(verdict(rules, "203.0.113.5", "x.a.test") == Permission::denied);
  CHECK(verdict(rules, "203.0.113.6", "no.a.test") == Permission::open);
  CHECK(verdict(rules, "203.0.113.99", "x.y.a.test") == Permission::by_name);
  for (const char* name : {"", "a.test", "xa.test", "no.a.test", "x.a.test.evil"})
    CHECK(verdict(rules, "203.0.113.99", name) == Permission::denied);
}

TEST_CASE("a rule with a port is for that port alone") {
  const EgressRules rules({false,
                           destinations({"a.test:443", "203.0.113.0/28", "[2001:db8::5]:22"}),
                           destinations({"203.0.113.5:25"})});
  CHECK(rules.allows_name("a.test"));
  CHECK(verdict(rules, "203.0.113.99", "a.test", 443) == Permission::by_name);
  CHECK(verdict(rules, "203.0.113.99", "a.test", 80) == Permission::denied);
  CHECK(verdict(rules, "203.0.113.5", "", 25) == Permission::denied);
  CHECK(verdict(rules, "203.0.113.5", "", 26) == Permission::open);
  CHECK(verdict(rules, "2001:db8::5", "", 22) == Permission::open);
  CHECK(verdict(rules, "2001:db8::5", "", 23) == Permission::denied);
  for (const char* text : {"a.test:0", "a.test:65536", "a.test:", "a.test:x", ":80", "[a.test]:80"})
    CHECK_FALSE(parse_destination(text));
}

TEST_CASE("DNS servers are open only while a name is allowed") {
  NetworkPolicy policy{.dns_servers = {{"203.0.113.53", "10.0.0.53"}}};
  CHECK(verdict(EgressRules(policy), "203.0.113.53") == Permission::denied);
  policy.allow = destinations({"a.test"});
  CHECK(verdict(EgressRules(policy), "203.0.113.53") == Permission::open);
  CHECK(verdict(EgressRules(policy), "10.0.0.53") == Permission::denied);
}

TEST_CASE("a name that the resolver would take for an address is no name") {
  for (const char* text : {"127.1", "2130706433", "0x7f000001", "a..b", "", ".", "a b", "a\r\nb"})
    CHECK_FALSE(parse_host_name(text));
  CHECK(parse_host_name("PyPI.org.") == "pypi.org");
}

}  // namespace

}  // namespace airlock::testing
