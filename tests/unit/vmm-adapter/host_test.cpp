#include "vmm-adapter/host.hpp"

#include <csignal>
#include "tests/support/catch.hpp"

#include "base/threads.hpp"
#include "tests/support/helpers.hpp"
#include "vmm-adapter/last_words.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock::testing {
namespace {

TEST_CASE("only the flags vmx and svm count as hardware virtualization") {
  CHECK(cpu_can_virtualize("model\t: 1\nflags\t\t: fpu vmx sse\n"));
  CHECK(cpu_can_virtualize("flags\t\t: fpu svm\n"));
  CHECK_FALSE(
      cpu_can_virtualize("model name\t: svm\nvmx flags\t: vmx\nflags\t\t: svm_lock vmmcall\n"));
}

TEST_CASE("a process is found again only by pid, start time and host boot together") {
  const TemporaryFolder folder;
  const Path record = folder.path / "record";
  const Process process = Process::start({.program = "/bin/sleep",
                                          .argv = {"sleep", "600"},
                                          .folder = "/",
                                          .record = record,
                                          .signal_when_orphaned = SIGKILL});
  const std::string written = read_file(record).value();
  const auto is_found_with = [&](const std::string& text) {
    replace_file(record, text);
    return Process::find(record).has_value();
  };
  const std::size_t stat = written.find('\n') + 1;
  CHECK_FALSE(is_found_with("another boot\n" + written.substr(stat)));
  CHECK_FALSE(
      is_found_with(written.substr(0, stat) + "1" + written.substr(written.find(' ', stat))));
  CHECK_FALSE(is_found_with(written.substr(0, stat)));
  REQUIRE(is_found_with(written));

  Process::find(record)->signal(SIGKILL);
  const auto reap = [&]() -> Task<void> {
    const std::optional<int> status = co_await process.ended();
    CHECK(status == 128 + SIGKILL);
  };
  Threads().run(reap());
  CHECK_FALSE(Process::find(record).has_value());
}

TEST_CASE("a program that cannot start is an error that names it") {
  CHECK_THROWS_WITH(Process::start({.program = "/absent", .argv = {"absent"}, .folder = "/"}),
                    "cannot start /absent: No such file or directory");
}

TEST_CASE("a guest's console becomes a reason in plain text") {
  CHECK(reason_from_console("[ 9.1] reboot: Power down\n").code == "guest_shutdown");
  CHECK(
      reason_from_console("Kernel panic - not syncing: System is deadlocked on memory\r\n").code ==
      "guest_out_of_memory");
  CHECK(reason_from_console("x\n[ 1.0] Kernel panic - \x1b[2J\xff oops\r\ntrace\n") ==
        Reason{"guest_kernel_panic", "the guest's kernel stopped: Kernel panic -  [2J  oops"});
  CHECK(
      reason_from_console("[ 1.0] RIP: 0010:tick+0x1/0x9\r\n[ 1.1] Kernel panic - x\r\n").message ==
      "the guest's kernel stopped: Kernel panic - x (RIP: 0010:tick+0x1/0x9)");
}

}  // namespace
}  // namespace airlock::testing
