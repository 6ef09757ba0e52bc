#include "bench/bare_vm.hpp"

#include "base/crypto.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock::bench {

void BareVm::clone(const Path& image, const Path& folder) {
  using namespace machine_file;
  create_directories(folder);
  for (const std::string& name : list_folder(image)) {
    const bool is_own = name == disk || name == process_record || name == vmm_log;
    if (!is_own && is_regular_file(image / name)) create_hard_link(image / name, folder / name);
  }
  copy_sparse_file(image / disk, folder / disk);
}

Task<void> BareVm::run_first_command(std::string identity) {
  co_await resume();
  guest_ = co_await connect(identity_of(identity, identity));
  co_await run({"/bin/true"});
}

Task<std::uint64_t> BareVm::run(std::vector<std::string> argv) {
  last_command_ = to_hex(random_bytes(16));
  const auto stream = guest_->run({.process = last_command_, .argv = argv, .user = "user"});
  for (std::uint64_t printed = 0;;) {
    const ProcessProgress progress = co_await stream->next();
    for (const Chunk& chunk : progress.chunks) printed += chunk.bytes.size();
    if (!progress.exit) {
      stream->acknowledge(printed);
    } else if (progress.exit->code == 0 && progress.exit->signal == 0) {
      co_return printed;
    } else {
      throw Failure(Errc::operation_failed, argv.front() + " failed");
    }
  }
}

Task<void> BareVm::forget_command() { co_await guest_->call(protocol::Forget{last_command_}); }

Task<void> BareVm::exercise_link(std::size_t mib_in, std::size_t mib_out) {
  constexpr std::size_t mebibyte = 1024 * 1024;
  const auto pipe = guest_->open_pipe(protocol::tool_op,
                                      {{"tool", "exercise_link"}, {"bytes", mib_out * mebibyte}});
  const std::string block = random_bytes(mebibyte);
  for (std::size_t sent = 0; sent < mib_in; ++sent) co_await pipe->write(block);
  co_await pipe->finish();
  while (!(co_await pipe->read()).empty()) {
  }
}

}  // namespace airlock::bench
