#pragma once

#include <set>

#include "guest/protocol/steps.hpp"
#include "tests/simulation/world.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock::simulation {

/// Its command line is its output's length, the milliseconds between chunks, and its variables.
struct GuestProcess {
  int pid = 0;
  std::uint64_t length = 0;
  std::int64_t pace_ms = 0;
  std::uint64_t credited = 0;  ///< The output below this is gone.
  std::string input;
  std::uint64_t input_start = 0;  ///< Where this incarnation's begins.
};

struct GuestMemory {
  std::string incarnation;
  std::map<std::string, GuestProcess> processes;
  std::map<std::string, std::optional<Error>> change_results;  ///< By their `once`.
  protocol::StepMark mark;
};

struct Disk {
  std::uint64_t generation = 0;  ///< Moves on whenever a guest runs on it.
  std::string last_writer;       ///< Stands for the files: every command overwrites it.
  std::set<std::string> lines;   ///< Of the one file that clients append to.
};

/// A VMM process. It outlives the server.
struct Vm {
  std::shared_ptr<Disk> disk;
  GuestMemory memory;
  bool alive = true;
  bool running = false;
  std::uint64_t link = 0;  ///< Raising it cuts the link.
  std::string host_name;
  std::string sandbox;
};

/// What guests have really done, to hold the log against.
struct GuestHistory {
  struct Files {
    std::string sandbox;
    std::string first;
    std::string latest;
    bool may_go_back = false;
  };

  /// Lets a sandbox go on from an earlier state, and so do again what it has done since.
  void rewind(const std::string& sandbox);

  std::set<std::string> commands_run;
  std::map<std::string, Files> files_by_incarnation;
  std::map<std::string, std::string> files_at_birth;     ///< By sandbox.
  std::map<std::string, std::string> files_by_snapshot;  ///< As each was when it was stored.
  std::set<std::string> killed;                          ///< By the names of their folders.
  std::set<std::string> lines_appended;
  std::set<std::string> lines_typed;
  bool has_old_agents = false;  ///< They keep no call across links.
};

/// How much the descendants of a process print after it has printed `length` bytes and exited.
inline std::uint64_t late_length_after(std::uint64_t length) { return length % 4 == 0 ? 5 : 0; }

/// The bytes that `process` prints from offset `from` up to `to`.
std::string printed_by(const std::string& process, std::uint64_t from, std::uint64_t to);

std::shared_ptr<Guest> link_to(Site& site, GuestHistory& history, std::shared_ptr<Vm> vm,
                               const std::string& incarnation);

}  // namespace airlock::simulation
