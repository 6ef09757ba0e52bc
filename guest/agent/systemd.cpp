#include "guest/agent/systemd.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/reboot.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "guest/agent/invocation.hpp"

namespace airlock::guest {
namespace {

const char* find_systemd() {
  for (const char* program : {"/usr/lib/systemd/systemd", "/lib/systemd/systemd"}) {
    if (access(program, X_OK) == 0) return program;
  }
  return nullptr;
}

void configure_systemd() {
  const std::filesystem::path units = "/run/systemd/system";
  create_directories(units);
  for (const char* unit :
       {// The agent has set up the network, the clock, the devices and the mounts.
        "kmod-static-nodes.service", "NetworkManager.service", "networking.service",
        "systemd-networkd.service", "systemd-networkd.socket",
        "systemd-networkd-wait-online.service", "systemd-resolved.service",
        "systemd-timesyncd.service", "systemd-remount-fs.service", "tmp.mount",
        // These wait for someone at a console.
        "getty.target", "systemd-firstboot.service",
        // It would hand all sandboxes one seed.
        "systemd-random-seed.service",
        // They would fire in every new sandbox, whose clock has jumped.
        "apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "e2scrub_all.timer",
        "fstrim.timer", "man-db.timer", "systemd-tmpfiles-clean.timer"}) {
    std::error_code present;
    std::filesystem::create_symlink("/dev/null", units / unit, present);
  }
  // On the disk, the journal would lie under a machine id that no sandbox keeps.
  std::filesystem::create_directories("/run/systemd/journald.conf.d");
  overwrite(open_file("/run/systemd/journald.conf.d/airlock.conf", O_WRONLY | O_CREAT),
            "[Journal]\nStorage=volatile\nReadKMsg=no\n");
}

[[noreturn]] void become_systemd(const char* program, const Descriptor& starter) {
  char go = 0;
  fcntl(starter.number(), F_SETFL, 0);
  if (read(starter.number(), &go, 1) == 1) {
    // A paused guest would look like a hung service.
    execl(program, program, "--service-watchdogs=no", "--show-status=no", nullptr);
    report("cannot start systemd");
  }
  reboot(RB_AUTOBOOT);
  _exit(1);
}

}  // namespace

Systemd::Systemd() {
  const char* program = read_image_settings().boots_systemd ? find_systemd() : nullptr;
  if (program == nullptr) return;
  configure_systemd();
  Pipe starter = open_pipe();
  if (check(fork(), "make room for systemd") != 0) {
    starter.writer.close();
    become_systemd(program, starter.reader);
  }
  starter_ = std::move(starter.writer);
  is_used_ = true;
  // PID 1 has these two for free.
  check(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans");
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  check(sigprocmask(SIG_BLOCK, &signals, nullptr), "block SIGPIPE");
}

void Systemd::start() {
  if (!starter_.is_open()) return;
  check(write(starter_.number(), "1", 1), "start systemd");
  starter_.close();
}

// systemd starts it again, and keeps the services' streams open meanwhile.
void Systemd::renew_journal() const try {
  if (!is_used_) return;
  const std::size_t journal = number_after(
      "", read_file("/sys/fs/cgroup/system.slice/systemd-journald.service/cgroup.procs"));
  if (journal > 1) kill(static_cast<pid_t>(journal), SIGTERM);
} catch (const std::system_error& error) {
  report(error.what());
}

}  // namespace airlock::guest
