#include <span>
#include "tests/support/catch.hpp"

#include "tests/support/pipe_rig.hpp"

namespace airlock::testing {
namespace {

using protocol::encode_offset;
using protocol::FrameType;

constexpr std::size_t window = protocol::pipe_window_bytes;
constexpr const char* disk_full = R"({"error":{"code":"disk_full","message":"full"}})";

TEST_CASE("a pipe's writer stays within one window of its credit") {
  PipeRig rig;
  rig.start(rig.pipe->write(std::string(2 * window, 'x')));
  CHECK(rig.bytes_sent == window);
  rig.receive(FrameType::credit, encode_offset(10));
  CHECK(rig.bytes_sent == window + 10);
  REQUIRE(rig.outcome == "waiting");

  SECTION("until all is taken") {
    rig.receive(FrameType::credit, encode_offset(window));
    CHECK(rig.bytes_sent == 2 * window);
    CHECK(rig.outcome == "done");
  }
  SECTION("or the guest refuses") {
    rig.receive(FrameType::result, disk_full);
    CHECK(rig.outcome == "failed_precondition");
  }
  SECTION("or the link is cut") {
    rig.cut_link();
    CHECK(rig.outcome == "link_lost");
  }
}

TEST_CASE("a pipe's reader gets the bytes that came before a failure, and then the failure") {
  PipeRig rig;
  rig.receive(FrameType::data, "some");
  const bool refused = GENERATE(true, false);
  refused ? rig.receive(FrameType::result, disk_full) : rig.cut_link();
  rig.start(rig.read_to_end());
  CHECK(rig.bytes_read == "some");
  CHECK(rig.outcome == (refused ? "failed_precondition" : "link_lost"));
}

TEST_CASE("dropping a pipe cancels it unless it has ended") {
  PipeRig rig;
  const bool ended = GENERATE(true, false);
  if (ended) rig.receive(FrameType::result, R"({"ok":{}})");
  rig.pipe.reset();
  CHECK(rig.cancelled == !ended);
}

TEST_CASE("whatever else a guest sends on a pipe is a violation") {
  using Script = std::vector<std::pair<FrameType, std::string>>;
  const std::vector<Script> scripts{
      {{FrameType::data, std::string(window, 'x')}, {FrameType::data, "x"}},
      {{FrameType::data, ""}, {FrameType::data, "late"}},
      {{FrameType::credit, encode_offset(6)}},
      {{FrameType::credit, encode_offset(5)}, {FrameType::credit, encode_offset(4)}},
      {{FrameType::credit, "short"}},
      {{FrameType::notice, "{}"}, {FrameType::notice, "{}"}},
      {{FrameType::notice, std::string(60000, '[')}},
      {{FrameType::result, "[]"}},
      {{FrameType::result, R"({"error":7})"}},
      {{FrameType::result, R"({"ok":{}})"}, {FrameType::data, "late"}},
      {{FrameType::request, "{}"}},
      {{FrameType::cancel, ""}},
  };
  for (const Script& script : scripts) {
    CAPTURE(&script - scripts.data());
    PipeRig rig;
    rig.start(rig.pipe->write("12345"));
    for (const auto& [type, payload] : std::span(script).first(script.size() - 1)) {
      rig.receive(type, payload);
    }
    CHECK_THROWS_AS(rig.receive(script.back().first, script.back().second), protocol::Violation);
  }
}

}  // namespace
}  // namespace airlock::testing
