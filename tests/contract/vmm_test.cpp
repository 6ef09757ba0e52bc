// What vmm.hpp promises, held against the Vmm that AIRLOCK_TEST_VMM names: fake, qemu or
// firecracker. A nested guest takes long to boot and to save, so each test goes a long way with
// one VM, and none has sections.

#include "tests/contract/fixture.hpp"

namespace airlock::contract {
namespace {

using namespace std::chrono_literals;

TEST_CASE_METHOD(Fixture, "a restore starts paused, and a resume discards the image") {
  Subject subject = clone_of(base);
  CHECK(has_image(subject));
  CHECK_FALSE(rig.has_process(subject.folder));

  restore(subject);
  rig.run(subject.machine->pause());
  CHECK(has_image(subject));

  resume_and_link(subject);
  CHECK_FALSE(has_image(subject));
  CHECK(rig.run(vmm.has_image(base)));

  halt(subject);
  CHECK(code_of(vmm.restore(subject.folder)) == "failed_precondition");
}

TEST_CASE_METHOD(Fixture, "pause and resume can be repeated") {
  Subject subject = running_clone_of(base);
  Printer printer = start_printer(subject);

  rig.run(subject.machine->resume());
  CHECK(subject.guest->is_open());
  require_prints_on(subject, printer);
  CHECK(rig.is_executing(subject.folder));

  rig.run(subject.machine->pause());
  rig.run(subject.machine->pause());
  CHECK_FALSE(rig.is_executing(subject.folder));

  rig.run(subject.machine->resume());
  resume_and_link(subject);
  require_prints_on(subject, printer);
}

// Firecracker 1.16 can leave vsock deaf after a resume that follows no snapshot.
TEST_CASE_METHOD(Fixture, "a guest can be linked after any number of pauses") {
  Subject subject = running_clone_of(base);
  Printer printer = start_printer(subject);
  for (const int rounds : {1, 1, 4}) {
    for (int round = 0; round < rounds; ++round) {
      rig.run(subject.machine->pause());
      rig.run(subject.machine->resume());
    }
    link(subject);
    require_prints_on(subject, printer);
  }
}

TEST_CASE_METHOD(Fixture, "a link ends with a pause, a newer link or its last reference") {
  Subject subject = running_clone_of(base);
  Printer printer = start_printer(subject);

  const std::shared_ptr<Guest> replaced = subject.guest;
  link(subject);
  CHECK_FALSE(rig.run(replaced->closed()).has_value());
  CHECK(code_of(replaced->call(protocol::Forget{printer.name})) == "link_lost");
  replaced->close();
  require_prints_on(subject, printer);

  rig.run(subject.machine->pause());
  CHECK_FALSE(subject.guest->is_open());
  CHECK(code_of(ask(subject, protocol::usage_op)) == "link_lost");

  resume_and_link(subject);
  const std::unique_ptr<ProcessStream> orphan = follow(subject, printer);
  subject.guest.reset();
  CHECK(code_of(orphan->started()) == "link_lost");
}

TEST_CASE_METHOD(Fixture, "a link that has outlasted parking still works") {
  Subject subject = running_clone_of(base);
  rig.run(subject.machine->park());
  rig.run(subject.machine->resume());
  if (!subject.guest->is_open()) link(subject);
  Printer printer = start_printer(subject);
  require_prints_on(subject, printer);
}

TEST_CASE_METHOD(Fixture, "a link sets the guest's identity and clock") {
  Subject subject = running_clone_of(base);
  const GuestView first = inside(subject);
  CHECK(first.host_name == subject.identity.host_name);
  CHECK(first.clock_error.count() <= 2000);

  subject.identity = identity_of(new_id(), new_id());
  link(subject);
  CHECK(inside(subject).host_name == subject.identity.host_name);
}

TEST_CASE_METHOD(Fixture, "a machine can be saved twice, run on, and be saved again") {
  Subject subject = running_clone_of(base);
  Printer early = start_printer(subject);
  pause_and_save(subject);
  rig.run(subject.machine->save());
  CHECK(has_image(subject));
  CHECK_FALSE(rig.is_executing(subject.folder));
  Subject copy = clone_of(subject.folder);

  resume_and_link(subject);
  CHECK_FALSE(has_image(subject));
  Printer early_in_copy = early;
  require_prints_on(subject, early);
  Printer late = start_printer(subject);
  pause_and_save(subject);
  halt(subject);
  CHECK(has_image(subject));

  restore(subject);
  CHECK_FALSE(rig.is_executing(subject.folder));
  resume_and_link(subject);
  require_prints_on(subject, early);
  require_prints_on(subject, late);
  CHECK(inside(subject).last_writer == late.name);
  halt(subject);

  restore(copy);
  resume_and_link(copy);
  require_prints_on(copy, early_in_copy);
  CHECK_FALSE(knows(copy, late));
  CHECK(inside(copy).last_writer == early.name);
}

TEST_CASE_METHOD(Fixture, "a boot starts paused, keeps the disk and loses the memory") {
  Subject subject = running_clone_of(base);
  const Printer lost = start_printer(subject);
  rig.run(ask(subject, protocol::sync_op));
  pause_and_save(subject);
  halt(subject);

  subject.machine = rig.run(vmm.boot(subject.folder, guest_size, BootPurpose::sandbox));
  CHECK_FALSE(has_image(subject));
  CHECK_FALSE(rig.is_executing(subject.folder));
  resume_and_link(subject);
  CHECK(inside(subject).last_writer == lost.name);
  CHECK_FALSE(knows(subject, lost));
  CHECK(code_of(follow(subject, lost)->started()) == "conflict");

  // Its memory has no file behind it, unlike that of every other machine here.
  Printer kept = start_printer(subject);
  pause_and_save(subject);
  halt(subject);
  restore(subject);
  resume_and_link(subject);
  require_prints_on(subject, kept);
}

TEST_CASE_METHOD(Fixture, "clones of a shared image are independent of it and of each other") {
  Subject parent = running_clone_of(base);
  const Printer inherited = start_printer(parent);
  pause_and_save(parent);
  const Path image = new_folder();
  rig.run(rig.run(vmm.capture(parent.folder, CapturePurpose::fork))->store(image));
  halt(parent);
  CHECK_FALSE(rig.has_process(image));

  const Path shared = new_folder();
  rig.run(vmm.share(image, shared));
  rig.run(vmm.remove(image));
  rig.run(vmm.remove(parent.folder));

  Subject first = running_clone_of(shared);
  const Printer own = start_printer(first);
  rig.run(ask(first, protocol::sync_op));
  Subject second = running_clone_of(shared);
  rig.run(vmm.remove(shared));

  for (Subject* clone : {&first, &second}) {
    Printer printer = inherited;
    require_prints_on(*clone, printer);
  }
  CHECK(inside(first).last_writer == own.name);
  CHECK(inside(second).last_writer == inherited.name);
  CHECK_FALSE(knows(second, own));
}

TEST_CASE_METHOD(Fixture, "only a whole image from this platform is restored") {
  for (const ImageFlaw flaw : {ImageFlaw::damaged, ImageFlaw::from_another_platform}) {
    Subject subject = clone_of(base);
    rig.spoil_image(subject.folder, flaw);
    CHECK(code_of(vmm.restore(subject.folder)) == "failed_precondition");
    halt(subject);
    CHECK_FALSE(rig.has_process(subject.folder));
  }

  const Subject subject = clone_of(base);
  rig.run(vmm.discard_image(subject.folder));
  rig.run(vmm.discard_image(subject.folder));
  CHECK_FALSE(has_image(subject));
  CHECK(code_of(vmm.restore(subject.folder)) == "failed_precondition");
}

TEST_CASE_METHOD(Fixture, "a process that was let go is adopted as it is, also after a move") {
  Subject subject = running_clone_of(base);
  Printer printer = start_printer(subject);
  const auto adopt = [&] {
    subject.machine = rig.run(vmm.adopt(subject.folder));
    REQUIRE(subject.machine != nullptr);
  };

  subject.let_go();
  adopt();
  CHECK(rig.is_executing(subject.folder));
  link(subject);
  require_prints_on(subject, printer);

  rig.run(subject.machine->pause());
  subject.let_go();
  adopt();
  CHECK_FALSE(rig.is_executing(subject.folder));
  resume_and_link(subject);
  require_prints_on(subject, printer);

  rig.run(subject.machine->pause());
  subject.let_go();
  const Path old_folder = std::exchange(subject.folder, new_folder());
  rig.run(vmm.move(old_folder, subject.folder));
  CHECK(rig.run(vmm.adopt(old_folder)) == nullptr);
  adopt();
  resume_and_link(subject);
  require_prints_on(subject, printer);

  pause_and_save(subject);
  CHECK(has_image(subject));
  halt(subject);
  CHECK_FALSE(rig.has_process(subject.folder));
  CHECK(rig.run(vmm.adopt(subject.folder)) == nullptr);
}

TEST_CASE_METHOD(Fixture, "a machine whose process has died says why") {
  Subject subject = running_clone_of(base);
  Machine& machine = *subject.machine;
  CHECK_FALSE(rig.run(rig.clock().finishes_within(100ms, discard(machine.death()))));

  Reason death;
  const auto await_death = [&]() -> Task<void> { death = co_await machine.death(); };
  rig.run(together(await_death(), vmm.halt(subject.folder)));
  CHECK(death.code == "vmm_exited");
  CHECK_FALSE(death.message.empty());
  CHECK(rig.run(machine.death()) == death);
  CHECK_FALSE(rig.run(subject.guest->closed()).has_value());

  // In this order, each is called in a state that allows it.
  for (const Error& error :
       {failure_of(machine.resume()), failure_of(machine.connect(subject.identity)),
        failure_of(machine.pause()), failure_of(machine.save())}) {
    CAPTURE(error.message);
    CHECK(error.code == Errc::operation_failed);
    CHECK(reason_from(error, "none").code == death.code);
  }
  CHECK_FALSE(has_image(subject));
}

TEST_CASE_METHOD(Fixture, "a halt clears away what a cancelled restore leaves") {
  Subject subject = clone_of(base);
  for (const Duration timeout : {0ms, 3ms, 10ms, 30ms, 100ms}) {
    CAPTURE(timeout.count());
    rig.run(rig.clock().finishes_within(timeout, discard(vmm.restore(subject.folder))));
    halt(subject);
    CHECK_FALSE(rig.has_process(subject.folder));
  }
  restore(subject);
  resume_and_link(subject);
  CHECK(inside(subject).host_name == subject.identity.host_name);
}

TEST_CASE_METHOD(Fixture, "folders are listed until they are removed, with their processes") {
  const auto listed = [&] {
    const std::vector<std::string> names = rig.run(vmm.list(rig.yard()));
    return std::multiset<std::string>(names.begin(), names.end());
  };
  const Subject idle = clone_of(base);
  Subject busy = clone_of(base);
  restore(busy);
  busy.let_go();
  CHECK(listed() == std::multiset<std::string>{idle.folder.filename(), busy.folder.filename()});
  CHECK(rig.run(vmm.adopt(idle.folder)) == nullptr);
  rig.run(vmm.halt(idle.folder));
  CHECK(has_image(idle));

  CHECK(rig.has_process(busy.folder));
  rig.run(vmm.remove(busy.folder));
  CHECK_FALSE(rig.has_process(busy.folder));
  CHECK(listed() == std::multiset<std::string>{idle.folder.filename()});
}

TEST_CASE_METHOD(Fixture, "a folder that does not exist is empty") {
  const Path absent = new_folder();
  CHECK(rig.run(vmm.adopt(absent)) == nullptr);
  CHECK_FALSE(rig.run(vmm.has_image(absent)));
  CHECK(rig.run(vmm.list(absent)).empty());
  CHECK(code_of(vmm.restore(absent)) == "failed_precondition");
  CHECK_NOTHROW(rig.run(vmm.halt(absent)));
  CHECK_NOTHROW(rig.run(vmm.remove(absent)));
}

}  // namespace
}  // namespace airlock::contract
