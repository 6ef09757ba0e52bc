#include "actors/effects/warm_pool.hpp"

#include <spdlog/spdlog.h>

#include "images/base_snapshot.hpp"

namespace airlock {
namespace {

constexpr Duration pool_retry_delay_max = std::chrono::minutes(5);

}  // namespace

Task<void> WarmPool::maintain() {
  maintaining_ = true;
  for (Duration delay = retry_delay; !draining_;
       delay = std::min(2 * delay, pool_retry_delay_max)) {
    const std::optional<Error> error = co_await error_from(interruptible(interrupt_, fill()));
    if (draining_) break;
    spdlog::error("cannot prepare sandboxes in advance: {}", error->message);
    if (obstacle_) obstacle_ = error->message;
    co_await error_from(interruptible(interrupt_, services_.runtime.clock.sleep(delay)));
  }
  maintaining_ = false;
  changed_.notify();
}

Task<void> WarmPool::fill() {
  co_await remove_all();
  const Release release =
      co_await services_.templates.resolve(TemplateReference::parse(default_template));
  image_ = co_await services_.templates.base_image(release, release.default_size);
  obstacle_.reset();

  const Duration timeout = services_.settings.boot_timeout;
  for (;;) {
    co_await changed_.until([this] {
      return creates_in_progress_ == 0 && std::ssize(ready_) < services_.settings.warm_machines;
    });
    const Path folder = services_.data.pool() / services_.new_id("");
    co_await services_.runtime.clock.within(timeout, warm_up(folder, release.user),
                                            boot_timed_out(timeout));
    ready_.push_back(folder);
  }
}

Task<void> WarmPool::warm_up(Path folder, std::string user) {
  co_await services_.vmm.clone(image_, folder);
  const std::shared_ptr<Machine> machine = co_await services_.vmm.restore(folder);
  co_await services_.vmm.open_gate(folder);  // The first time is the slow one.
  co_await machine->resume();
  const std::string nobody = folder.filename();
  const std::shared_ptr<Guest> guest = co_await machine->connect(identity_of(nobody, nobody));
  // The first command pays for page faults, and in emulation for translating the guest's code.
  co_await run_to_end(*guest, {.process = "warm-up", .argv = {"/bin/true"}, .user = user});
  co_await machine->pause();
}

Task<std::shared_ptr<Machine>> WarmPool::take(Path image, Path folder) {
  while (image == image_ && !ready_.empty()) {
    const Path pooled = std::move(ready_.front());
    ready_.pop_front();
    changed_.notify();
    try {
      co_await services_.vmm.move(pooled, folder);
      if (std::shared_ptr<Machine> machine = co_await services_.vmm.adopt(folder))
        co_return machine;
    } catch (const Failure& failure) {
      spdlog::warn("a VM in the warm pool is unusable: {}", failure.what());
    }
    co_await services_.vmm.remove(pooled);
    co_await services_.vmm.remove(folder);
  }
  co_return nullptr;
}

std::shared_ptr<void> WarmPool::give_way() {
  ++creates_in_progress_;
  return {nullptr, [this](void* /*nothing*/) {
            --creates_in_progress_;
            changed_.notify();
          }};
}

Task<void> WarmPool::drain() {
  draining_ = true;
  interrupt_.emit(asio::cancellation_type::terminal);
  co_await changed_.until([this] { return !maintaining_; });
  co_await remove_all();
}

Task<void> WarmPool::remove_all() {
  ready_.clear();
  for (const std::string& name : co_await services_.vmm.list(services_.data.pool())) {
    co_await services_.vmm.remove(services_.data.pool() / name);
  }
}

}  // namespace airlock
