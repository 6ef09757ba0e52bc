#pragma once

#include "tests/support/catch.hpp"

#include "base/crypto.hpp"
#include "events/ids.hpp"
#include "tests/contract/rig.hpp"
#include "tests/simulation/fake_guest.hpp"

namespace airlock::contract {

inline std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : otherwise;
}

/// One for all tests, so that the base image is made once.
inline Rig& chosen_rig() {
  static const std::unique_ptr<Rig> rig = [] {
    const std::string vmm = setting("AIRLOCK_TEST_VMM", "qemu");
    if (vmm == "fake") return make_fake_rig();
    return make_real_rig(vmm, setting("AIRLOCK_TEST_ACCEL", "tcg"),
                         std::stod(setting("AIRLOCK_TEST_TIME_SCALE", "1")));
  }();
  return *rig;
}

inline std::string new_id() { return make_id("", testing::some_time, random_bytes); }

/// A folder, and what a test holds of its VM.
struct Subject {
  Path folder;
  std::shared_ptr<Machine> machine;
  std::shared_ptr<Guest> guest;
  Identity identity = identity_of(new_id(), new_id());

  void let_go() {
    guest.reset();
    machine.reset();
  }
};

/// A process of Rig::printer(), and how much of its output has been read.
struct Printer {
  std::string name = new_id();
  int pid = 0;
  std::uint64_t offset = 0;
};

/// The steps that tests are made of. However a test ends, its folders and VMs are removed.
class Fixture {
 public:
  Fixture() = default;
  Fixture(const Fixture&) = delete;
  ~Fixture() {
    for (const Path& folder : folders_) CHECK_NOTHROW(rig.run(vmm.remove(folder)));
  }

  Path new_folder() { return folders_.emplace_back(rig.yard() / new_id()); }

  Subject clone_of(const Path& image) {
    Subject subject{new_folder()};
    rig.run(vmm.clone(image, subject.folder));
    return subject;
  }

  void restore(Subject& subject) { subject.machine = rig.run(vmm.restore(subject.folder)); }

  void link(Subject& subject) {
    subject.guest = rig.run(subject.machine->connect(subject.identity));
  }

  void resume_and_link(Subject& subject) {
    rig.run(subject.machine->resume());
    link(subject);
  }

  Subject running_clone_of(const Path& image) {
    Subject subject = clone_of(image);
    restore(subject);
    resume_and_link(subject);
    return subject;
  }

  void pause_and_save(Subject& subject) {
    rig.run(subject.machine->pause());
    rig.run(subject.machine->save());
  }

  void halt(Subject& subject) {
    subject.let_go();
    rig.run(vmm.halt(subject.folder));
  }

  bool has_image(const Subject& subject) { return rig.run(vmm.has_image(subject.folder)); }
  GuestView inside(Subject& subject) { return rig.look_inside(*subject.guest, subject.folder); }

  Task<Json> ask(Subject& subject, std::string_view op) {
    return subject.guest->call(op, Json::object(), {});
  }

  bool knows(Subject& subject, const Printer& printer) {
    return rig.run(ask(subject, protocol::processes_op)).contains(printer.name);
  }

  /// Returns once it has written its name to the disk.
  Printer start_printer(Subject& subject) {
    Printer printer;
    const std::unique_ptr<ProcessStream> stream = subject.guest->run(rig.printer(printer.name));
    printer.pid = rig.run(stream->started());
    read_on(*stream, printer);
    return printer;
  }

  std::unique_ptr<ProcessStream> follow(Subject& subject, const Printer& printer) {
    return subject.guest->run({.process = printer.name, .offset = printer.offset});
  }

  /// The first read may be served from the agent's buffer, but later ones need a living process.
  void require_prints_on(Subject& subject, Printer& printer) {
    const std::unique_ptr<ProcessStream> stream = follow(subject, printer);
    REQUIRE(rig.run(stream->started()) == printer.pid);
    for (int reads = 0; reads < 3; ++reads) read_on(*stream, printer);
  }

  /// What `task` throws. The test fails if that is nothing.
  template <class T>
  Error failure_of(Task<T> task) {
    const std::optional<Error> error = rig.run(error_from(discard(std::move(task))));
    REQUIRE(error.has_value());
    UNSCOPED_INFO("it threw: " << error->message);
    return *error;
  }

  template <class T>
  std::string code_of(Task<T> task) {
    return name_of(failure_of(std::move(task)).code);
  }

  Rig& rig = chosen_rig();
  Vmm& vmm = rig.vmm();
  const Path base = rig.base_image();

 private:
  void read_on(ProcessStream& stream, Printer& printer) {
    const ProcessProgress progress = rig.run(stream.next());
    REQUIRE_FALSE(progress.exit.has_value());
    for (const Chunk& chunk : progress.chunks) {
      const std::uint64_t from = std::exchange(printer.offset, printer.offset + chunk.bytes.size());
      REQUIRE(to_hex(chunk.bytes) ==
              to_hex(simulation::printed_by(printer.name, from, printer.offset)));
    }
    stream.acknowledge(printer.offset);
  }

  std::vector<Path> folders_;
};

}  // namespace airlock::contract
