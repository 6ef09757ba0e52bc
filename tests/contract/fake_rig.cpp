#include "base/event_loop.hpp"
#include "tests/contract/rig.hpp"
#include "tests/simulation/fake_host.hpp"

namespace airlock::contract {
namespace {

using namespace simulation;

class FakeRig final : public Rig {
 public:
  FakeRig() { site_.move_in(runtime_, changed_); }

  ~FakeRig() override { io_.abandon_work(); }

  Vmm& vmm() override { return host_; }
  Clock& clock() override { return site_; }

  void run(Task<void> task) override {
    std::optional<Error> error;
    bool ended = false;
    const auto to_its_end = [&]() -> Task<void> {
      error = co_await error_from(site_.within(1h, std::move(task), {Errc::internal, "it hangs"}));
      ended = true;
    };
    spawn(runtime_.io, to_its_end());
    while (!ended) {
      io_.restart();
      if (io_.poll_one() == 0) world_.advance(world_.now() + 1h);
    }
    // What the simulation would blame on the core must not follow from a proper use.
    if (const auto broken = std::exchange(world_.violation, {})) throw std::logic_error(*broken);
    if (error) throw Failure(*error);
  }

  Path base_image() override { return Rig::run(host_.base_image({}, guest_size)); }
  Path yard() override { return data_.sandboxes(); }

  protocol::Run printer(const std::string& name) override {
    return {.process = name, .argv = {"1000000", "100"}};
  }

  GuestView look_inside(Guest& guest, const Path& folder) override {
    Rig::run(guest.call(protocol::usage_op, Json::object(), {}));
    const std::shared_ptr<Vm> vm = host_.look_at(folder).vm;
    return {vm->host_name, vm->disk->last_writer};
  }

  bool has_process(const Path& folder) override { return host_.look_at(folder).vm != nullptr; }
  bool is_executing(const Path& folder) override { return host_.look_at(folder).vm->running; }

  void spoil_image(const Path& folder, ImageFlaw /*flaw*/) override {
    host_.folders.at(folder).image->usable = false;
  }

 private:
  World world_{1, false};
  Site site_{world_, "host"};
  EventLoop io_;
  Runtime runtime_{io_.get_executor(), io_.get_executor(), io_.get_executor(), site_};
  Condition changed_{runtime_.io};
  DataDirectory data_{"/imaginary"};
  GuestHistory history_;
  FakeHost host_{site_, data_, history_};
};

}  // namespace

std::unique_ptr<Rig> make_fake_rig() { return std::make_unique<FakeRig>(); }

}  // namespace airlock::contract
