#include "tests/simulation/fake_host.hpp"

namespace airlock::simulation {

class FakeHost::FakeCapture final : public Capture {
 public:
  FakeCapture(FakeHost& host, const Disk& disk, MemoryImage image)
      : host_(host), disk_(disk), image_(std::move(image)) {}

  Task<StoredBytes> store(Path image) override {
    co_await host_.step("store memory in", image, [&] {
      if (host_.folders.contains(image)) throw Failure(Errc::internal, "the folder exists");
      host_.folders[image].image = image_;
    });
    co_await host_.step("store disk in", image,
                        [&] { host_.folders.at(image).disk = std::make_shared<Disk>(disk_); });
    co_return StoredBytes{};
  }

 private:
  FakeHost& host_;
  Disk disk_;
  MemoryImage image_;
};

class FakeHost::FakeRollback final : public Rollback {
 public:
  FakeRollback(FakeHost& host, Path draft, Path folder)
      : host_(host), draft_(std::move(draft)), folder_(std::move(folder)) {}

  Task<void> apply() override {
    host_.world_.require(!host_.look_at(folder_).vm, "no disk is rolled back under its VM",
                         folder_.native());
    co_await host_.remove(folder_);
    co_await host_.move(draft_, folder_);
  }

 private:
  FakeHost& host_;
  Path draft_;
  Path folder_;
};

class FakeHost::FakeMachine final : public Machine {
 public:
  FakeMachine(FakeHost& host, Path folder, std::shared_ptr<Vm> vm)
      : host_(host), folder_(std::move(folder)), vm_(std::move(vm)) {}

  Task<void> resume() override {
    co_await host_.discard_image(folder_);
    co_await order("resume", [this] {
      vm_->running = true;
      ++vm_->disk->generation;
    });
  }

  Task<void> pause() override {
    ++vm_->link;
    host_.site_.notify();
    co_await order("pause", [this] { vm_->running = false; });
  }

  Task<void> park() override {
    if (host_.world_.dice.one_in(2)) return pause();
    return order("park", [this] { vm_->running = false; });
  }

  Task<std::shared_ptr<Guest>> connect(Identity identity) override {
    std::shared_ptr<Guest> guest;
    co_await order("connect", [&] {
      host_.world_.require(vm_->running, "only a running guest is linked", folder_.native());
      guest = link_to(host_.site_, host_.history, vm_, identity.incarnation);
      vm_->host_name = identity.host_name;
    });
    co_return guest;
  }

  Task<void> save() override {
    return order("save", [this] {
      host_.world_.require(!vm_->running, "only a paused guest is saved", folder_.native());
      host_.folders.at(folder_).image = {vm_->memory, vm_->disk->generation};
    });
  }

  Task<std::unique_ptr<Capture>> capture(CapturePurpose /*purpose*/) override {
    std::unique_ptr<Capture> copied;
    co_await order("capture", [&] {
      host_.world_.require(!vm_->running, "only a paused guest is saved", folder_.native());
      copied = std::make_unique<FakeCapture>(host_, *vm_->disk,
                                             MemoryImage{vm_->memory, vm_->disk->generation});
    });
    co_return copied;
  }

  Task<Reason> death() override {
    co_await host_.site_.changed->until([this] { return !vm_->alive; });
    co_return exited_;
  }

 private:
  Task<void> order(std::string_view name, std::function<void()> effect) {
    co_await host_.site_.changed->until([this] { return !host_.site_.is_frozen || !vm_->alive; });
    co_await host_.step(name, folder_, [&] {
      if (!vm_->alive) throw failure_from(exited_);
      effect();
    });
  }

  FakeHost& host_;
  Path folder_;
  std::shared_ptr<Vm> vm_;
  Reason exited_{"vmm_exited", "the VM has ended"};
};

FakeHost::FakeHost(Site& site, const DataDirectory& data, GuestHistory& shared_history)
    : history(shared_history), site_(site), world_(site.world), data_(data) {
  folders[data.images() / "base"] = {std::make_shared<Disk>(), MemoryImage{}};
}

Task<void> FakeHost::step(std::string_view name, Path folder, std::function<void()> effect) {
  if (world_.strikes("a step is slow")) {
    co_await site_.sleep(world_.pick<Duration>({5ms, 300ms, 5s, 70s}));
  }
  co_await blocking(site_.runtime->pool, [&] {
    world_.trace(name, folder.native());
    if (world_.strikes("it fails")) throw Failure(Errc::internal, "a step failed");
    effect();
    if (world_.strikes("it fails afterwards")) throw Failure(Errc::internal, "a step failed late");
  });
}

Folder FakeHost::look_at(const Path& folder) const {
  const auto found = folders.find(folder);
  return found == folders.end() ? Folder{} : found->second;
}

Folder& FakeHost::whole(const Path& folder, bool with_image) {
  const auto found = folders.find(folder);
  if (found == folders.end() || !found->second.disk || (with_image && !found->second.image)) {
    throw Failure(Errc::failed_precondition, "a file is missing");
  }
  return found->second;
}

void FakeHost::end_vm(const Path& folder) {
  if (!look_at(folder).vm) return;
  std::exchange(folders.at(folder).vm, nullptr)->alive = false;
  site_.notify();
}

void FakeHost::kill(const Path& folder) {
  if (!look_at(folder).vm) return;
  world_.trace("KILL", folder.native());
  history.killed.insert(folder.filename());
  end_vm(folder);
}

void FakeHost::kill_all() {
  for (const auto& [path, folder] : folders) kill(path);
}

Task<std::shared_ptr<Machine>> FakeHost::launch(Path folder, bool from_image) {
  std::shared_ptr<Vm> vm;
  co_await step(from_image ? "restore" : "boot", folder, [&] {
    Folder& home = whole(folder, from_image);
    if (from_image && !home.image->usable) {
      throw Failure(Errc::failed_precondition, "the memory image cannot be used");
    }
    world_.require(!home.vm, "a disk has one VM at most", folder.native());
    world_.require(!from_image || home.image->disk_generation == home.disk->generation,
                   "no memory image meets a newer disk", folder.native());
    home.vm = vm = std::make_shared<Vm>(home.disk, from_image ? home.image->memory : GuestMemory{});
    vm->sandbox = folder.filename();
    home.was_downloaded = false;
    if (on_launch) on_launch();
  });
  co_return std::make_shared<FakeMachine>(*this, folder, vm);
}

Task<std::shared_ptr<Machine>> FakeHost::boot(Path folder, MachineSize /*size*/,
                                              BootPurpose /*purpose*/) {
  co_await discard_image(folder);
  co_return co_await launch(folder, false);
}

Task<std::shared_ptr<Machine>> FakeHost::restore(Path folder) { return launch(folder, true); }

Task<std::shared_ptr<Machine>> FakeHost::adopt(Path folder) {
  std::shared_ptr<Vm> vm;
  co_await step("adopt", folder, [&] { vm = look_at(folder).vm; });
  co_return vm ? std::make_shared<FakeMachine>(*this, folder, vm) : nullptr;
}

Task<void> FakeHost::halt(Path folder) {
  return step("halt", folder, [this, folder] { end_vm(folder); });
}

Task<void> FakeHost::copy(Path image, Path to, bool shares_disk) {
  co_await step("copy memory to", to, [&] {
    if (folders.contains(to)) throw Failure(Errc::internal, "the folder exists");
    const std::optional<MemoryImage> memory = whole(image, true).image;
    folders[to].image = memory;
  });
  co_await step("copy disk of", image, [&] {
    const std::shared_ptr<Disk> disk = whole(image, false).disk;
    folders.at(to).disk = shares_disk ? disk : std::make_shared<Disk>(*disk);
  });
}

Task<std::unique_ptr<Capture>> FakeHost::capture(Path folder, CapturePurpose purpose) {
  std::unique_ptr<Capture> copied;
  co_await step("capture", folder, [&] {
    const bool has_memory = purpose != CapturePurpose::disk;
    const Folder& resting = whole(folder, has_memory);
    copied = std::make_unique<FakeCapture>(
        *this, *resting.disk,
        has_memory ? *resting.image : MemoryImage{{}, resting.disk->generation, false});
  });
  co_return copied;
}

Task<std::unique_ptr<Rollback>> FakeHost::prepare_rollback(Path image, Path folder, Path draft,
                                                           bool must_wake) {
  const std::shared_ptr<Vm> vm = look_at(folder).vm;
  world_.require(!vm || !vm->running, "only a paused guest is rolled back", folder.native());
  co_await clone(image, draft);
  if (must_wake && !whole(draft, true).image->usable) {
    throw Failure(Errc::failed_precondition, "the memory image cannot be used");
  }
  co_return std::make_unique<FakeRollback>(*this, draft, folder);
}

Task<bool> FakeHost::has_image(Path folder) {
  bool found = false;
  co_await step("has_image", folder, [&] { found = look_at(folder).image.has_value(); });
  co_return found;
}

Task<void> FakeHost::discard_image(Path folder) {
  return step("discard_image", folder, [this, folder] {
    if (folders.contains(folder)) folders.at(folder).image.reset();
  });
}

Task<void> FakeHost::move(Path from, Path to) {
  return step("move to", to, [this, from, to] {
    if (!folders.contains(from) || folders.contains(to)) throw Failure(Errc::internal, "no move");
    const Folder& moved = folders[to] = folders.extract(from).mapped();
    if (to.parent_path() == data_.snapshots() && !moved.was_downloaded) {
      history.files_by_snapshot[to.filename()] = moved.disk->last_writer;
    }
  });
}

Task<void> FakeHost::remove(Path folder) {
  co_await halt(folder);
  if (!folders.contains(folder)) co_return;
  co_await step("remove disk", folder, [&] {
    if (folders.contains(folder)) folders.at(folder).disk.reset();
  });
  co_await step("remove", folder, [&] {
    world_.require(!look_at(folder).vm, "no VM is leaked", folder.native());
    folders.erase(folder);
  });
}

Task<std::vector<std::string>> FakeHost::list(Path parent) {
  std::vector<std::string> names;
  co_await step("list", parent, [&] {
    for (const auto& [path, folder] : folders) {
      if (path.parent_path() == parent) names.push_back(path.filename());
    }
  });
  co_return names;
}

Task<Release> FakeHost::resolve(TemplateReference reference) {
  co_await step("resolve", reference.name, [] {});
  co_return Release{.name = reference.name,
                    .tag = "latest",
                    .digest = "sha256:0",
                    .default_size = {1, 256, 1024}};
}

Task<Path> FakeHost::base_image(Release /*release*/, MachineSize /*size*/) {
  co_return data_.images() / "base";
}

}  // namespace airlock::simulation
