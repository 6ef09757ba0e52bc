#include "bench/fake/instant_host.hpp"

namespace airlock::bench {
namespace {

constexpr const char* base_folder = "base";

Release release_called(std::string name) {
  return {.name = std::move(name),
          .tag = "latest",
          .digest = "sha256:" + std::string(64, '0'),
          .default_size = {1, 512, 20480},
          .user = "user"};
}

}  // namespace

class InstantHost::InstantCapture final : public Capture {
 public:
  InstantCapture(InstantHost& host, InstantMemory memory)
      : host_(host), memory_(std::move(memory)) {}

  Task<StoredBytes> store(Path image) override {
    host_.folders_[image.native()] = std::make_shared<Folder>(Folder{.image = memory_});
    co_return StoredBytes{};
  }

 private:
  InstantHost& host_;
  InstantMemory memory_;
};

class InstantHost::InstantRollback final : public Rollback {
 public:
  InstantRollback(InstantHost& host, Path image, Path folder)
      : host_(host), image_(std::move(image)), folder_(std::move(folder)) {}

  Task<void> apply() override { return host_.clone(image_, folder_); }

 private:
  InstantHost& host_;
  Path image_;
  Path folder_;
};

class InstantHost::InstantMachine final : public Machine {
 public:
  InstantMachine(InstantHost& host, std::shared_ptr<Folder> home)
      : host_(host), home_(std::move(home)), vm_(home_->vm) {}

  Task<void> resume() override {
    require_alive();
    home_->image.reset();
    co_return;
  }

  Task<void> pause() override {
    require_alive();
    vm_->cut_link();
    co_return;
  }

  Task<std::shared_ptr<Guest>> connect(Identity /*identity*/) override {
    require_alive();
    co_return link_to(vm_);
  }

  Task<void> save() override {
    require_alive();
    home_->image = vm_->memory;
    co_return;
  }

  Task<std::unique_ptr<Capture>> capture(CapturePurpose /*purpose*/) override {
    require_alive();
    co_return std::make_unique<InstantCapture>(host_, vm_->memory);
  }

  Task<Reason> death() override {
    co_await vm_->changed.until([this] { return !vm_->alive; });
    co_return exited();
  }

 private:
  static Reason exited() { return {"vmm_exited", "the VM has ended"}; }

  void require_alive() const {
    if (!vm_->alive) throw failure_from(exited());
  }

  InstantHost& host_;
  std::shared_ptr<Folder> home_;
  std::shared_ptr<InstantVm> vm_;
};

InstantHost::InstantHost(Executor io) : io_(std::move(io)) {
  folders_[base_folder] = std::make_shared<Folder>(Folder{.image = InstantMemory{}});
}

std::shared_ptr<InstantHost::Folder> InstantHost::find(const Path& folder) const {
  const auto found = folders_.find(folder.native());
  return found == folders_.end() ? nullptr : found->second;
}

std::shared_ptr<InstantHost::Folder> InstantHost::require(const Path& folder,
                                                          bool with_image) const {
  std::shared_ptr<Folder> found = find(folder);
  if (found && (found->image || !with_image)) return found;
  throw Failure(Errc::failed_precondition, "the fake VMM has nothing in " + folder.native());
}

std::shared_ptr<Machine> InstantHost::launch(std::shared_ptr<Folder> home, InstantMemory memory) {
  home->vm = std::make_shared<InstantVm>(std::move(memory), Condition(io_));
  return std::make_shared<InstantMachine>(*this, std::move(home));
}

Task<std::shared_ptr<Machine>> InstantHost::boot(Path folder, MachineSize /*size*/,
                                                 BootPurpose /*purpose*/) {
  co_await discard_image(folder);
  co_return launch(require(folder, false), {});
}

Task<std::shared_ptr<Machine>> InstantHost::restore(Path folder) {
  const std::shared_ptr<Folder> home = require(folder, true);
  co_return launch(home, *home->image);
}

Task<std::shared_ptr<Machine>> InstantHost::adopt(Path folder) {
  const std::shared_ptr<Folder> home = find(folder);
  co_return (home && home->vm) ? std::make_shared<InstantMachine>(*this, home) : nullptr;
}

Task<void> InstantHost::halt(Path folder) {
  const std::shared_ptr<Folder> home = find(folder);
  if (!home || !home->vm) co_return;
  home->vm->alive = false;
  std::exchange(home->vm, nullptr)->cut_link();
}

Task<void> InstantHost::clone(Path image, Path to) {
  folders_[to.native()] = std::make_shared<Folder>(Folder{.image = require(image, true)->image});
  co_return;
}

Task<std::unique_ptr<Capture>> InstantHost::capture(Path folder, CapturePurpose /*purpose*/) {
  co_return std::make_unique<InstantCapture>(*this, *require(folder, true)->image);
}

Task<std::unique_ptr<Rollback>> InstantHost::prepare_rollback(Path image, Path folder,
                                                              Path /*draft*/, bool /*must_wake*/) {
  require(image, true);
  co_return std::make_unique<InstantRollback>(*this, std::move(image), std::move(folder));
}

Task<bool> InstantHost::has_image(Path folder) {
  const std::shared_ptr<Folder> home = find(folder);
  co_return (home && home->image);
}

Task<void> InstantHost::discard_image(Path folder) {
  if (const std::shared_ptr<Folder> home = find(folder)) home->image.reset();
  co_return;
}

Task<void> InstantHost::move(Path from, Path to) {
  folders_[to.native()] = require(from, false);
  folders_.erase(from.native());
  co_return;
}

Task<void> InstantHost::remove(Path folder) {
  co_await halt(folder);
  folders_.erase(folder.native());
}

Task<std::vector<std::string>> InstantHost::list(Path parent) {
  std::vector<std::string> names;
  for (const auto& [name, home] : folders_) {
    if (const Path folder(name); folder.parent_path() == parent) names.push_back(folder.filename());
  }
  co_return names;
}

Task<Release> InstantHost::resolve(TemplateReference reference) {
  co_return release_called(std::move(reference.name));
}

Task<Path> InstantHost::base_image(Release /*release*/, MachineSize /*size*/) {
  co_return base_folder;
}

std::vector<Release> InstantHost::releases(const std::string& /*tenant*/) const {
  return {release_called("seed")};
}

}  // namespace airlock::bench
