#include "tests/simulation/fake_append.hpp"

#include "guest/protocol/calls.hpp"

namespace airlock::simulation {
namespace {

class FakeAppend final : public GuestPipe {
 public:
  FakeAppend(Wire wire, std::string once) : wire_(std::move(wire)), once_(std::move(once)) {}

  Task<Json> opened() override { co_return Json::object(); }

  Task<void> write(std::string bytes) override {
    co_await wire_.travel();
    line_ += bytes;
  }

  Task<void> finish() override {
    co_await wire_.travel();
    const auto& results = wire_.vm->memory.change_results;
    if (const auto known = results.find(once_); known != results.end()) {
      wire_.site.world.note("the agent repeats a result", line_);
      error_ = known->second;
    } else {
      change_file();
    }
  }

  Task<std::string> read() override {
    co_await wire_.travel(wire_.site.world.pick<Duration>({1ms, 1ms, 2s}));
    if (error_) throw Failure(*error_);
    co_return std::string();
  }

  Task<Json> result() override { co_return Json::object(); }

 private:
  void change_file() {
    World& world = wire_.site.world;
    if (world.dice.one_in(8)) {
      error_ = Error{Errc::forbidden, "the user may not"};
      return;
    }
    wire_.vm->memory.mark.got_work = true;
    world.trace("append", line_);
    world.require(wire_.vm->disk->lines.insert(line_).second, "no keyed change is made twice",
                  line_);
    wire_.history.lines_appended.insert(line_);
    if (world.dice.one_in(8)) {
      error_ = Error{Errc::failed_precondition, "the disk is full", {{"reason", "partly_done"}}};
    }
    if (!once_.empty()) wire_.vm->memory.change_results[once_] = error_;
  }

  Wire wire_;
  std::string once_;
  std::string line_;
  std::optional<Error> error_;
};

}  // namespace

std::unique_ptr<GuestPipe> open_append(Wire wire, const Json& request) {
  return std::make_unique<FakeAppend>(std::move(wire), request.get<protocol::Call>().once);
}

}  // namespace airlock::simulation
