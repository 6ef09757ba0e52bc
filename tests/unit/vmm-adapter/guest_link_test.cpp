#include "tests/support/catch.hpp"

#include "tests/support/helpers.hpp"
#include "vmm-adapter/link/link_inbox.hpp"

namespace airlock::testing {
namespace {

using protocol::FrameType;

protocol::Frame frame_of(FrameType type, std::string payload) {
  return {type, 1, std::move(payload)};
}
protocol::Frame output_frame(std::string_view bytes) {
  return frame_of(FrameType::data, std::string("\1").append(bytes));
}
protocol::Frame started_frame() { return frame_of(FrameType::notice, R"({"pid":7})"); }

TEST_CASE("a process's frames become chunks and an exit") {
  LinkInbox inbox(0);
  for (const auto& frame :
       {started_frame(), output_frame("a"), output_frame("b"), frame_of(FrameType::data, "\2c"),
        frame_of(FrameType::result, R"({"ok":{"code":3,"later":"ignored"}})")}) {
    inbox.receive(frame);
  }
  const ProcessProgress progress = inbox.take_progress();
  CHECK(inbox.pid() == 7);
  CHECK(progress.chunks == std::vector<Chunk>{{Channel::out, "ab"}, {Channel::err, "c"}});
  CHECK(progress.exit.value().code == 3);
  CHECK(inbox.held_bytes() == 0);
}

TEST_CASE("output may run one window past its credit, and no further") {
  LinkInbox inbox(100);
  inbox.receive(started_frame());
  const std::string block(1024, 'x');
  for (std::uint64_t sent = 0; sent < protocol::output_window_bytes; sent += block.size()) {
    inbox.receive(output_frame(block));
  }
  inbox.credit(101);
  inbox.receive(output_frame("x"));
  CHECK_THROWS_AS(inbox.receive(output_frame("x")), protocol::Violation);
}

TEST_CASE("whatever else a guest sends is a violation") {
  const auto result = [](const char* json) { return frame_of(FrameType::result, json); };
  const std::vector<std::vector<protocol::Frame>> scripts{
      {output_frame("early")},
      {result(R"({"ok":{}})")},
      {frame_of(FrameType::credit, "12345678")},
      {frame_of(FrameType::notice, "{")},
      {frame_of(FrameType::notice, R"({"pid":"seven"})")},
      {frame_of(FrameType::notice, std::string(60000, '['))},
      {started_frame(), started_frame()},
      {started_frame(), output_frame("")},
      {started_frame(), frame_of(FrameType::data, "\3x")},
      {started_frame(), result("[]")},
      {started_frame(), result(R"({"error":7})")},
      {started_frame(), result(R"({"ok":{"signal":2147483647}})")},
      {started_frame(), result(R"({"ok":{}})"), output_frame("late")},
  };
  for (const auto& script : scripts) {
    CAPTURE(script.back().payload.substr(0, 40));
    LinkInbox inbox(0);
    for (std::size_t index = 0; index + 1 < script.size(); ++index) inbox.receive(script[index]);
    CHECK_THROWS_AS(inbox.receive(script.back()), protocol::Violation);
  }
}

}  // namespace
}  // namespace airlock::testing
