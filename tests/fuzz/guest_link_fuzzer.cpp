// Both ends of the guest link, fed in pieces of any size.

#include <fuzzer/FuzzedDataProvider.h>

#include <cassert>

#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/pipe_rig.hpp"
#include "vmm-adapter/link/link_inbox.hpp"

namespace airlock::fuzzing {
namespace {

void as_host(FuzzedDataProvider& input) {
  const std::string marker(protocol::marker_bytes, 'a');
  protocol::HostDecoder decoder(marker);
  LinkInbox inbox(input.ConsumeBool() ? std::optional<std::uint64_t>(0) : std::nullopt);
  decoder.feed(marker);
  while (input.remaining_bytes() > 0) {
    const auto type = static_cast<protocol::FrameType>(input.ConsumeIntegralInRange(0, 6));
    const std::string bytes = input.ConsumeRandomLengthString();
    // Mostly whole frames, so that the search gets past the header.
    decoder.feed(type == protocol::FrameType{} ? bytes
                                               : protocol::encode_to_host({type, 1, bytes}));
    while (const std::optional<protocol::Frame> frame = decoder.next()) inbox.receive(*frame);
  }
  for (const Chunk& chunk : inbox.take_progress().chunks) {
    assert(!chunk.bytes.empty() && chunk.bytes.size() <= chunk_bytes_max);
  }
}

void as_pipe(FuzzedDataProvider& input) {
  testing::PipeRig rig;
  rig.start(
      both(rig.read_to_end(), rig.pipe->write(std::string(2 * protocol::pipe_window_bytes, 0))));
  std::uint64_t credit = 0;
  try {
    while (input.remaining_bytes() > 0) {
      const auto type = static_cast<protocol::FrameType>(input.ConsumeIntegralInRange(1, 6));
      const bool is_credit = type == protocol::FrameType::credit && input.ConsumeBool();
      const auto offset = input.ConsumeIntegralInRange<std::uint64_t>(0, rig.bytes_sent + 1);
      const std::string payload =
          is_credit ? protocol::encode_offset(offset) : input.ConsumeRandomLengthString();
      rig.receive(type, payload);
      if (type == protocol::FrameType::credit) credit = protocol::decode_offset(payload);
      assert(rig.bytes_sent <= credit + protocol::pipe_window_bytes);
    }
  } catch (const protocol::Violation&) {
    rig.cut_link();
  }
  rig.cut_link();
  assert(rig.outcome != "waiting");
}

void as_agent(FuzzedDataProvider& input) {
  protocol::AgentDecoder decoder;
  decoder.feed(input.ConsumeRandomLengthString());
  std::ignore = attempt([&] { return decoder.next(); });

  // Whatever came before, a new link works.
  const std::string marker(protocol::marker_bytes, 'b');
  const protocol::Frame sent{protocol::FrameType::request, 1,
                             input.ConsumeRemainingBytesAsString()};
  const auto opened =
      decoder.feed(protocol::encode_opening(marker) + protocol::encode_to_agent(sent));
  const auto received = decoder.next();
  assert(opened == marker && received == sent);
}

template <void (*read)(FuzzedDataProvider&)>
void from_bytes(const std::string& bytes) try {
  FuzzedDataProvider input(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  read(input);
} catch (const protocol::Violation& violation) {
  throw Failure(Errc::link_lost, violation.what());
}

}  // namespace

// The provider takes strings from the front, each ended by a backslash and a space, and numbers
// from the back.
std::vector<Parser> parsers() {
  return {{"host's end",
           from_bytes<as_host>,
           {"{\"pid\":1}\\ \x01out\\ {\"ok\":{\"code\":1,\"signal\":0}}\\ \x05\x03\x02\x01"}},
          {"pipe", from_bytes<as_pipe>, {"{\"ok\":{}}"}},
          {"agent's end", from_bytes<as_agent>, {"noise\\ {}"}}};
}

}  // namespace airlock::fuzzing
