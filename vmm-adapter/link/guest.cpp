#include "vmm-adapter/link/guest.hpp"

namespace airlock {

Task<protocol::Exit> run_to_end(Guest& guest, protocol::Run request) {
  const std::unique_ptr<ProcessStream> stream = guest.run(request);
  co_await stream->started();
  for (std::uint64_t offset = 0;;) {
    const ProcessProgress progress = co_await stream->next();
    if (progress.exit) {
      co_await guest.call(protocol::Forget{request.process});
      co_return *progress.exit;
    }
    for (const Chunk& chunk : progress.chunks) offset += chunk.bytes.size();
    stream->acknowledge(offset);
  }
}

}  // namespace airlock
