#pragma once

#include <list>
#include <mutex>
#include <thread>

#include "cli/mcp/tool.hpp"

namespace airlock::cli::mcp {

/// JSON-RPC with one client, a message on each line of standard input and output. Tools run on
/// threads of their own, so that pings and cancellations are heard meanwhile. Dropping it cancels
/// those that still run.
class Connection {
 public:
  /// `find_server` is asked at each call of a tool, from that call's thread.
  Connection(const RunOptions& defaults, std::function<Endpoint()> find_server);
  ~Connection();

  /// Returns once the input has ended and every call is answered. Throws Stopped if interrupted.
  void serve();

 private:
  struct RunningCall {
    Json id;
    Json progress_token;  ///< Null if the client wants no progress.
    std::mutex reporting;
    int progress = 0;
    StopSignal cancellation;
    std::atomic<bool> cancelled = false;
    std::atomic<bool> finished = false;
    std::jthread thread;

    void cancel();
  };

  void read_lines();
  void take_request(const Json& id, const std::string& method, const Json& parameters);
  void cancel(const Json& id);
  void begin_call(const Json& id, const Json& parameters);
  void run_call(RunningCall& call, const Tool& tool, const Json& arguments);
  void report_pulse(RunningCall& call, const std::stop_token& stop);
  void report_progress(RunningCall& call, const std::string& message);
  void forget_finished();
  void refuse(const Json& id, int code, const std::string& message);
  void send(const Json& id, const char* field, Json value);
  void write_message(const Json& message);

  const RunOptions& defaults_;
  std::function<Endpoint()> find_server_;
  std::vector<Tool> tools_;
  std::mutex output_;
  std::list<RunningCall> calls_;
};

}  // namespace airlock::cli::mcp
