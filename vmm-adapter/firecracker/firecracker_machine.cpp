#include "vmm-adapter/firecracker/firecracker_machine.hpp"

#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include "vmm-adapter/firecracker/requests.hpp"
#include "vmm-adapter/host.hpp"
#include "vmm-adapter/last_words.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/vmm_exit.hpp"

namespace airlock {
namespace {

constexpr const char* out_of_space = "os error 28";

/// Polls fast at first: nothing signals that a socket has a listener, but that is usually soon.
class Backoff {
 public:
  Task<void> wait(Clock& clock) { return clock.sleep(Duration(1 + std::min(tries_++ / 8, 50))); }

 private:
  int tries_ = 0;
};

/// Asks the socket for Firecracker's pid, which can differ from the pid that the server started.
int pid_behind(UnixSocket& api) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(api.native_handle(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    throw_system_failure("find Firecracker's process");
  }
  return peer.pid;
}

/// Throws unless a thread has a seccomp filter. Call it after a request, when filters are loaded.
void require_seccomp(UnixSocket& api) {
  const Path threads = Path("/proc") / std::to_string(pid_behind(api)) / "task";
  for (const std::string& thread : list_folder(threads)) {
    if (proc_field(read_file(threads / thread / "status").value_or(""), "Seccomp") == "2") return;
  }
  throw Failure(
      Errc::failed_precondition,
      "this Firecracker has no seccomp filters; scripts/install-firecracker installs one that has");
}

/// Whether Firecracker has put the connection through to the agent's port.
Task<bool> reaches_agent(UnixSocket& socket) try {
  const std::string request = "CONNECT " + std::to_string(protocol::vsock_port) + '\n';
  co_await asio::async_write(socket, asio::buffer(request), asio::use_awaitable);
  // The rest of the line is noise before the link's marker, which the link skips.
  std::string answer(3, 0);
  co_await asio::async_read(socket, asio::buffer(answer), asio::use_awaitable);
  co_return answer == "OK ";
} catch (const boost::system::system_error& error) {
  if (error.code() == asio::error::operation_aborted) throw;
  co_return false;
}

}  // namespace

FirecrackerMachine::FirecrackerMachine(Runtime runtime, Path folder, Process process,
                                       Descriptor console)
    : runtime_(std::move(runtime)),
      folder_(std::move(folder)),
      process_(std::move(process)),
      console_(runtime_, std::move(console)) {}

Task<std::shared_ptr<VmmProcess>> FirecrackerMachine::adopt(Runtime runtime, Path folder,
                                                            Process process) {
  Descriptor console =
      co_await blocking(runtime.pool, [&] { return open_console(folder / machine_file::console); });
  const auto machine = std::make_shared<FirecrackerMachine>(runtime, std::move(folder),
                                                            std::move(process), std::move(console));
  // Requests are served one by one, so this waits out a save that an earlier server began.
  co_await machine->state();
  co_await blocking(runtime.pool, [&] { firecracker::Drafts::on_disk(machine->folder_).remove(); });
  co_return machine;
}

Task<void> FirecrackerMachine::prepare(std::vector<FirecrackerRequest> requests,
                                       std::shared_ptr<PendingStart> start) {
  start_ = std::move(start);
  std::optional<UnixSocket> first;
  for (Backoff backoff; !process_.has_ended(); co_await backoff.wait(runtime_.clock)) {
    first = co_await connect_if_listening(folder_ / firecracker::api_socket);
    if (first) break;
  }
  for (FirecrackerRequest& request : requests) co_await ask_or_throw(std::move(request));
  vsock_reset_pending_ = true;  // A snapshot has one pending; a boot needs none.
  co_await blocking(runtime_.pool, [&] { require_seccomp(first.value()); });
}

Task<FirecrackerAnswer> FirecrackerMachine::ask(FirecrackerRequest request) {
  // A connection for each request, so that a cancelled one leaves no answer for the next to find.
  if (auto socket = co_await connect_if_listening(folder_ / firecracker::api_socket)) {
    auto answer = co_await ask_firecracker(std::move(*socket), std::move(request));
    if (answer) co_return std::move(*answer);
  }
  throw failure_from(co_await reason_for(co_await await_exit(runtime_, process_)));
}

Task<Json> FirecrackerMachine::ask_or_throw(FirecrackerRequest request) {
  FirecrackerAnswer answer = co_await ask(request);
  if (!answer.fault) co_return std::move(answer.body);
  const bool disk_full = answer.fault->find(out_of_space) != std::string::npos;
  throw Failure(disk_full ? Errc::capacity_unavailable : Errc::operation_failed,
                "Firecracker refused " + request.target + ": " + *answer.fault);
}

Task<std::string> FirecrackerMachine::state() {
  co_return (co_await ask_or_throw({"GET", "/"})).at("state").get<std::string>();
}

Task<Reason> FirecrackerMachine::death() {
  co_return co_await reason_for(co_await process_.ended());
}

Task<Reason> FirecrackerMachine::reason_for(std::optional<int> status) {
  if (status) exit_status_ = status;
  const std::string console = console_.text();
  // The status of a process that an earlier server started is known only from its logger.
  const bool guest_reset =
      exit_status_ ? exit_status_ == 0 : console.find("exit_code=0") != std::string::npos;
  if (guest_reset) co_return reason_from_console(console);
  Reason reason = co_await reason_for_exit(runtime_, folder_, "Firecracker", exit_status_);
  // Only the logger says which signal or forbidden system call it was.
  if (const std::size_t last = console.rfind("Shutting down VM"); last != std::string::npos) {
    reason.message += ": " + last_words(console.substr(last, console.find('\n', last) - last));
  }
  co_return reason;
}

Task<void> FirecrackerMachine::resume() {
  const bool reset_is_pending = std::exchange(vsock_reset_pending_, false);
  const Json about = co_await ask_or_throw({"GET", "/"});
  const std::string found = about.at("state");
  if (found == "Not started") {
    co_await ask_or_throw({"PUT", "/actions", {{"action_type", "InstanceStart"}}});
  } else if (found == "Paused") {
    // On resuming, 1.16.0 and 1.16.1 hold back all vsock traffic until the guest has answered a
    // reset, even if none was sent. A second reset does no harm.
    const std::string version = about.at("vmm_version");
    if (!reset_is_pending && (version == "1.16.0" || version == "1.16.1")) {
      co_await ask(firecracker::vsock_reset_request());
    }
    co_await ask_or_throw({"PATCH", "/vm", {{"state", "Resumed"}}});
  }
}

Task<void> FirecrackerMachine::pause() {
  link_.close_unless_held();
  if (co_await state() == "Running") co_await ask_or_throw({"PATCH", "/vm", {{"state", "Paused"}}});
}

Task<UnixSocket> FirecrackerMachine::dial_agent() {
  for (Backoff backoff; !process_.has_ended(); co_await backoff.wait(runtime_.clock)) {
    auto socket = co_await connect_if_listening(folder_ / firecracker::vsock_socket);
    if (socket && co_await reaches_agent(*socket)) co_return std::move(*socket);
  }
  throw failure_from(co_await death());
}

Task<std::shared_ptr<Guest>> FirecrackerMachine::connect(Identity identity) {
  link_.close_unless_held();
  UnixSocket socket = co_await dial_agent();
  std::shared_ptr<Guest> guest;
  const auto open = [&]() -> Task<void> {
    guest = co_await link_.open(std::move(socket), std::move(identity));
  };
  if (const std::optional<Error> error = co_await error_from(open())) {
    co_await state();  // Throws the better reason if Firecracker has died.
    throw Failure(*error);
  }
  start_.reset();
  co_return guest;
}

Task<MachineDump> FirecrackerMachine::snapshot_into(firecracker::Drafts drafts) {
  std::optional<MachineDump> dump;
  const auto write = [&]() -> Task<void> {
    co_await blocking(runtime_.bulk, [&] { drafts.prepare(); });
    co_await ask_or_throw(drafts.request());
    vsock_reset_pending_ = true;
    dump = co_await blocking(runtime_.bulk, [&] { return drafts.open(); });
  };
  co_await finally(write(), blocking(runtime_.bulk, [&] { drafts.remove(); }));
  co_return std::move(*dump);
}

// Each snapshot resets Firecracker's set of dirty pages. So if the previous snapshot was not stored
// (`is_last` is false), a diff would miss pages, and a full one is taken.
Task<MachineDump> FirecrackerMachine::dump(const storage::PageTable& /*stored*/, bool is_last) {
  using firecracker::Drafts;
  std::optional<UnixSocket> api = co_await connect_if_listening(folder_ / firecracker::api_socket);
  if (!api) throw failure_from(co_await reason_for(co_await await_exit(runtime_, process_)));
  const int pid = pid_behind(*api);
  api.reset();

  std::optional<MachineDump> dump;
  const auto in_memory = [&] { return is_last ? Drafts::in_memory(folder_, pid) : std::nullopt; };
  if (const std::optional<Drafts> drafts = co_await blocking(runtime_.bulk, in_memory)) {
    try {
      dump = co_await snapshot_into(*drafts);
    } catch (const Failure& failure) {
      // Firecracker keeps the set of dirty pages if it cannot write them.
      if (std::string_view(failure.what()).find(out_of_space) == std::string::npos) throw;
    }
  }
  if (!dump) dump = co_await snapshot_into(Drafts::on_disk(folder_, is_last));
  co_await blocking(runtime_.bulk, [&] {
    dump->memory->ranges = union_of(dump->memory->ranges, firecracker::freed_pages(folder_, pid));
  });
  co_return std::move(*dump);
}

}  // namespace airlock
