#include "guest/protocol/framing.hpp"

#include <algorithm>
#include <random>
#include <string>
#include <vector>
#include "tests/support/catch.hpp"

namespace airlock::protocol {
namespace {

using Frames = std::vector<Frame>;

constexpr std::size_t frame_header_size = 9;

/// Makes link traffic from a seed. `--rng-seed N` repeats a run.
class Traffic {
 public:
  const std::uint32_t seed = Catch::rngSeed() != 0 ? Catch::rngSeed() : std::random_device()();

  std::size_t up_to(std::size_t limit) { return random_() % (limit + 1); }

  /// Mostly the bytes that escapes and openings are made of.
  std::string bytes(std::size_t size) {
    constexpr std::string_view tricky("\xfe\xfe\x00\x01", 4);
    std::string result(size, 0);
    for (char& byte : result) {
      byte = up_to(3) == 0 ? static_cast<char>(up_to(255)) : tricky[up_to(3)];
    }
    return result;
  }

  std::string marker() {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string result(marker_bytes, 0);
    for (char& digit : result) digit = digits[up_to(15)];
    return result;
  }

  Frames frames() {
    Frames result(1 + up_to(4));
    for (Frame& frame : result) {
      frame.type = static_cast<FrameType>(1 + up_to(5));
      frame.stream = up_to(1) == 0 ? 0x01fe01feU : static_cast<std::uint32_t>(random_());
      frame.payload = bytes(up_to(7) == 0 ? 254 : up_to(24));  // 254 puts an escape in the length.
    }
    return result;
  }

  /// Splits `wire` as reads from a socket might.
  std::vector<std::string_view> reads(std::string_view wire) {
    const std::size_t size_max = up_to(2) == 0 ? wire.size() : up_to(40);
    std::vector<std::string_view> result;
    while (!wire.empty()) {
      result.push_back(wire.substr(0, 1 + up_to(size_max)));
      wire.remove_prefix(result.back().size());
    }
    return result;
  }

 private:
  std::mt19937 random_{seed};
};

std::string wire_to_agent(const std::string& marker, const Frames& frames) {
  std::string wire = encode_opening(marker);
  for (const Frame& frame : frames) wire += encode_to_agent(frame);
  return wire;
}

std::string wire_to_host(const std::string& marker, const Frames& frames) {
  std::string wire = marker;
  for (const Frame& frame : frames) wire += encode_to_host(frame);
  return wire;
}

template <class Decoder>
void take_frames(Decoder& decoder, Frames& frames) {
  while (auto frame = decoder.next()) frames.push_back(std::move(*frame));
}

struct HeardLink {
  std::string marker;
  Frames frames;
};

std::vector<HeardLink> hear_as_agent(const std::vector<std::string_view>& reads) {
  AgentDecoder decoder;
  std::vector<HeardLink> links(1);  // The first collects frames that come before any opening.
  for (const std::string_view bytes : reads) {
    if (auto marker = decoder.feed(bytes)) links.push_back({std::move(*marker)});
    take_frames(decoder, links.back().frames);
  }
  return links;
}

TEST_CASE("a frame is its length, stream, type and payload, escaped only towards the agent") {
  using namespace std::string_literals;
  const Frame frame{FrameType::data, 0x04030201, "a\xfe"};
  CHECK(encode_to_host(frame) == "\2\0\0\0\1\2\3\4\3a\xfe"s);
  CHECK(encode_to_agent(frame) == "\2\0\0\0\1\2\3\4\3a\xfe\0"s);
  CHECK(encode_opening("marker") == "\xfe\1marker");
}

TEST_CASE("the agent hears a new link whole, wherever the old one was cut") {
  Traffic traffic;
  for (int round = 0; round < 30; ++round) {
    const HeardLink old_link{traffic.marker(), traffic.frames()};
    const HeardLink new_link{traffic.marker(), traffic.frames()};
    const std::string old_wire = wire_to_agent(old_link.marker, old_link.frames);
    for (std::size_t cut = 0; cut <= old_wire.size(); ++cut) {
      CAPTURE(traffic.seed, round, cut);
      const std::string wire =
          old_wire.substr(0, cut) + wire_to_agent(new_link.marker, new_link.frames);
      const auto links = hear_as_agent(traffic.reads(wire));
      REQUIRE(links.front().frames.empty());
      REQUIRE(links.back().marker == new_link.marker);
      REQUIRE(links.back().frames == new_link.frames);
      REQUIRE(links.size() <= 3);
      if (links.size() < 3) continue;
      // The cut may lose frames of the old link, but never alters or invents one.
      const Frames& heard = links[1].frames;
      REQUIRE(links[1].marker == old_link.marker);
      REQUIRE(std::ranges::mismatch(heard, old_link.frames).in1 == heard.end());
    }
  }
}

TEST_CASE("the agent recovers from any noise at the next opening") {
  Traffic traffic;
  for (int round = 0; round < 2000; ++round) {
    CAPTURE(traffic.seed, round);
    AgentDecoder decoder;
    decoder.feed(encode_opening(traffic.marker()) + traffic.bytes(traffic.up_to(100)));
    const HeardLink link{traffic.marker(), traffic.frames()};
    REQUIRE(decoder.feed(wire_to_agent(link.marker, link.frames)) == link.marker);
    Frames heard;
    take_frames(decoder, heard);
    REQUIRE(heard == link.frames);
  }
}

TEST_CASE("a payload cannot open a link") {
  const std::string marker(marker_bytes, 'a');
  const Frames frames{{FrameType::request, 1, encode_opening(std::string(marker_bytes, 'b'))}};
  const auto links = hear_as_agent({wire_to_agent(marker, frames)});
  CHECK(links.back().marker == marker);
  CHECK(links.back().frames == frames);
}

TEST_CASE("the host hears only what follows its marker, wherever the old link was cut") {
  Traffic traffic;
  for (int round = 0; round < 30; ++round) {
    const HeardLink link{traffic.marker(), traffic.frames()};
    const std::string near_miss = link.marker.substr(0, marker_bytes - 1) + '!';
    const std::string old_wire = wire_to_host(traffic.marker(), traffic.frames());
    for (std::size_t cut = 0; cut <= old_wire.size(); ++cut) {
      CAPTURE(traffic.seed, round, cut);
      const std::string wire =
          near_miss + old_wire.substr(0, cut) + wire_to_host(link.marker, link.frames);
      HostDecoder decoder(link.marker);
      Frames heard;
      for (const std::string_view bytes : traffic.reads(wire)) {
        decoder.feed(bytes);
        take_frames(decoder, heard);
      }
      REQUIRE(heard == link.frames);
    }
  }
}

TEST_CASE("the host takes a frame at the limit, and refuses a larger one by its header") {
  const std::string marker(marker_bytes, 'a');
  Frame frame{FrameType::data, 1, std::string(payload_bytes_max_to_host, 'x')};
  HostDecoder decoder(marker);
  decoder.feed(wire_to_host(marker, {frame}));
  CHECK(decoder.next() == frame);

  frame.payload += 'x';
  decoder.feed(encode_to_host(frame).substr(0, frame_header_size));
  CHECK_THROWS_AS(decoder.next(), Violation);
}

TEST_CASE("the agent's limit counts bytes before escaping, and a breach closes only that link") {
  const std::string marker(marker_bytes, 'a');
  const Frame small{FrameType::cancel, 2, ""};
  Frame large{FrameType::request, 1, std::string(payload_bytes_max_to_agent, '\xfe')};
  AgentDecoder decoder;
  decoder.feed(wire_to_agent(marker, {large}));
  CHECK(decoder.next() == large);

  large.payload += 'x';
  decoder.feed(encode_to_agent(large).substr(0, frame_header_size));
  CHECK_THROWS_AS(decoder.next(), Violation);
  decoder.feed(encode_to_agent(small));
  CHECK_FALSE(decoder.next());

  CHECK(decoder.feed(wire_to_agent(marker, {small})) == marker);
  CHECK(decoder.next() == small);
}

TEST_CASE("a frame of an unknown type is a violation") {
  const auto type = GENERATE(as<std::uint8_t>(), 0, 7, 128, 255);
  FrameBuffer buffer(payload_bytes_max_to_host);
  buffer.feed(encode_to_host({static_cast<FrameType>(type), 1, ""}));
  CHECK_THROWS_AS(buffer.next(), Violation);
}

TEST_CASE("an offset is exactly eight bytes") {
  const auto offset = GENERATE(as<std::uint64_t>(), 0, 254, 1ULL << 32, UINT64_MAX);
  const std::string payload = encode_offset(offset);
  CHECK(decode_offset(payload) == offset);
  CHECK_THROWS_AS(decode_offset(payload.substr(1)), Violation);
  CHECK_THROWS_AS(decode_offset(payload + 'x'), Violation);
}

}  // namespace
}  // namespace airlock::protocol
