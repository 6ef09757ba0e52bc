#pragma once

#include "base/byte_stream.hpp"
#include "base/clock.hpp"
#include "base/json.hpp"
#include "events/output.hpp"
#include "guest/protocol/messages.hpp"

namespace airlock {

struct ProcessProgress {
  std::vector<Chunk> chunks;
  std::optional<protocol::Exit> exit;  ///< Comes with or after the last chunk.
};

/// Follows one process in a guest. Dropping it leaves the process alone.
class ProcessStream {
 public:
  virtual ~ProcessStream() = default;
  /// Returns the pid, or throws why the process could not start.
  virtual Task<int> started() = 0;
  /// Whether the exit has arrived, with no output left to take.
  [[nodiscard]] virtual bool has_only_exit() const = 0;
  /// Waits for more, and returns all that has arrived.
  virtual Task<ProcessProgress> next() = 0;
  /// Lets the agent drop the output below `offset`, and send more.
  virtual void acknowledge(std::uint64_t offset) = 0;
};

/// A byte stream to a tool or a port in a guest. It ends with its link, and dropping it aborts the
/// other end. Once the guest has refused, every call throws that; read() first returns the earlier
/// bytes. Bytes written after the other end has succeeded are dropped.
class GuestPipe : public ByteStream {
 public:
  /// Waits for the other end's opening notice and returns it, or its result if it sent none.
  virtual Task<Json> opened() = 0;
  /// Waits for the other end's result, which comes only after all bytes have been read.
  virtual Task<Json> result() = 0;
};

/// A pipe whose bytes bypass the I/O thread. Call it only on `thread`; any thread may drop it.
struct BulkPipe {
  Executor thread;
  std::shared_ptr<GuestPipe> pipe;
};

/// One link to a guest's agent, for the I/O thread only. Dropping the last reference closes it.
///
/// Once it is closed, every call throws `link_lost`, and the request may or may not have taken
/// effect. Repeat it on the next link of the same incarnation. No call has a deadline of its own.
class Guest {
 public:
  virtual ~Guest() = default;

  virtual std::unique_ptr<ProcessStream> run(const protocol::Run& request) = 0;

  virtual std::unique_ptr<GuestPipe> open_pipe(std::string_view op, Json fields) = 0;
  /// From the first such pipe on, one of the runtime's data threads serves the link.
  virtual BulkPipe open_bulk_pipe(const Runtime& runtime, std::string_view op, Json fields) {
    return {runtime.io, open_pipe(op, std::move(fields))};
  }

  /// Whether the agent keeps a tool running across links (protocol::Call). 0.1.0's does not.
  [[nodiscard]] virtual bool keeps_calls() const { return false; }

  /// Whether the agent has the requests and tools for steps. 0.1.0's has not.
  [[nodiscard]] virtual bool knows_steps() const { return false; }

  /// Whether the agent has the requests of protocol/record.hpp. 0.1.0's has not.
  [[nodiscard]] virtual bool keeps_record() const { return false; }

  /// Lets the link outlast a pause of its VM: its streams wait, and Machine::connect() resumes it.
  /// Does nothing with an agent that cannot do so. Closes the link if it throws.
  virtual Task<void> hold() { co_return; }
  [[nodiscard]] virtual bool is_held() const { return false; }
  /// Whether a pause of the VM would cut a client's connection or transfer.
  [[nodiscard]] virtual bool needs_running_vm() const { return false; }

  /// Grows whenever a command, a tool or a connection is begun, is given input, or sends something.
  [[nodiscard]] virtual std::uint64_t work_count() const { return 0; }

  /// Returns the agent's answer, or throws its refusal.
  virtual Task<Json> call(std::string_view op, Json fields, std::string attachment) = 0;

  template <class Request>
  Task<Json> call(const Request& request, std::string attachment = {}) {
    return call(Request::op, request, std::move(attachment));
  }

  virtual void close() = 0;
  [[nodiscard]] virtual bool is_open() const = 0;

  /// Waits until the link is closed. Returns how the guest broke the protocol, if it did.
  virtual Task<std::optional<std::string>> closed() = 0;
};

/// Runs a command to its end and returns its exit, discarding the output.
Task<protocol::Exit> run_to_end(Guest& guest, protocol::Run request);

}  // namespace airlock
