#pragma once

#include <mutex>

#include "vmm-adapter/jail/plan.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock {

/// The server's end of the reaper: a small process that sleeps until the server ends, however it
/// does, and then clears away what it was ordered to. It starts with the first order.
/// Calls may block, and any thread may make them.
class ReaperClient {
 public:
  /// `program` is airlock-jail, and must stay open.
  explicit ReaperClient(int program) : program_(program) {}
  ReaperClient(const ReaperClient&) = delete;
  ReaperClient& operator=(const ReaperClient&) = delete;
  /// Tells the reaper to carry out its orders, and waits for it to finish.
  ~ReaperClient();

  /// Registers a clean-up, which also kills `process` unless that is null.
  void order(const jail::ReaperOrder& order, const Process* process);
  void withdraw(const std::string& name);

 private:
  void start();
  [[nodiscard]] bool send(const jail::ReaperOrder& order, const Process* process) const;

  int program_;
  std::mutex mutex_;
  std::optional<Process> reaper_;
  Descriptor socket_;
};

}  // namespace airlock
