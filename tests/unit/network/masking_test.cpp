#include <zlib.h>
#include "tests/support/catch.hpp"

#include "network/http/body_mask.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

using namespace std::string_literals;

constexpr const char* hidden_value = "real-value-1234";

TEST_CASE("a secret is masked wherever a stream is cut") {
  net::SecretTexts secrets;
  secrets.add("abc/def+12345");
  const std::string body =
      "abc/def+12345 abc\\/def+12345, abc%2Fdef%2B12345abc/def+1234 abc/def+12345";
  const std::string wanted =
      "************* **************, *****************abc/def+1234 *************";
  Dice dice(1);
  for (int round = 0; round < 200; ++round) {
    net::Masker masker(secrets);
    std::string sent;
    for (std::size_t at = 0, size = 0; at < body.size(); at += size)
      sent += masker.pass(body.substr(at, size = 1 + dice.below(30)));
    REQUIRE(sent.append(masker.release()) == wanted);
  }
}

TEST_CASE("what a masker holds back does not depend on the secret") {
  net::SecretTexts secrets;
  secrets.add(hidden_value);
  for (const std::string guess : {"real-", "wrong"})
    CHECK(net::Masker(secrets).pass("a " + guess) == "a ");
  net::Masker masker(secrets);
  CHECK(masker.pass("data: 1\n\n") == "data: 1\n\n");
  CHECK(masker.pass("real-").empty());
  CHECK(masker.release() == "real-");
  CHECK(masker.pass("value-1234\n") == "**********\n");
}

/// What the guest has got once `body` has passed a byte at a time, with no end.
std::string passed_so_far(net::BodyMask::Kind kind, const std::string& body) {
  net::SecretTexts secrets;
  secrets.add(hidden_value);
  const auto mask = net::BodyMask::make(kind, secrets);
  std::string sent;
  std::ignore = attempt([&] {
    for (const char byte : body)
      mask->pass({&byte, 1}, [&](std::string_view bytes) { sent += bytes; });
    return Done{};
  });
  CHECK_FALSE(mask->awaits_silence());
  return sent;
}

TEST_CASE("a message passes as soon as it has ended, and not before") {
  using enum net::BodyMask::Kind;
  const std::string long_message = "\x82\x7e\1\0"s + std::string(256, 'a');
  CHECK(passed_so_far(web_socket, "\x81\5hello" + long_message) == "\x81\5hello" + long_message);
  CHECK(passed_so_far(web_socket, "\x81\017real-value-123") == "\x81\x0f");
  CHECK(passed_so_far(web_socket, "\1\5real-\x8a\1!\x80\012value-1234") ==
        "\1\5*****\x8a\1!\x80\x0a**********");
  CHECK(passed_so_far(grpc, "\0\0\0\0\2hi\0\0\0\0\0"s) == "\0\0\0\0\2hi\0\0\0\0\0"s);
  CHECK(passed_so_far(grpc, "\0\0\0\0\017real-value-123"s) == "\0\0\0\0\x0f"s);
  CHECK(passed_so_far(grpc, "\1\0\0\0\2hi"s).empty());
}

TEST_CASE("no part of a compressed secret passes, nor does a bomb") {
  const auto compressed = [](const std::string& text, int level) {
    uLongf size = compressBound(text.size());
    std::string bytes(size, 0);
    compress2(reinterpret_cast<Bytef*>(bytes.data()), &size,
              reinterpret_cast<const Bytef*>(text.data()), text.size(), level);
    return bytes.substr(0, size);
  };
  // Level 0 stores the text as it is.
  CHECK_THAT(passed_so_far(net::BodyMask::Kind::gzip, compressed("key: real-value-1234\n", 0)),
             EndsWith("key: "));
  const std::string bomb = compressed(std::string(24 << 20, 0), 9);
  CHECK(passed_so_far(net::BodyMask::Kind::gzip, bomb).size() < bomb.size() - 1000);
}

}  // namespace

}  // namespace airlock::testing
