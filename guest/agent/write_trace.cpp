#include "guest/agent/write_trace.hpp"

#include <sys/sysmacros.h>

namespace airlock::embedded {
std::string_view writes_bpf();
}

namespace airlock::guest {

WriteTrace::WriteTrace(EventLoop& loop, dev_t disk, std::function<void(TracedWrite)> on_write)
    : programs_(loop, embedded::writes_bpf(), [take = std::move(on_write)](std::string_view bytes) {
        take(*reinterpret_cast<const TracedWrite*>(bytes.data()));
      }) {
  volatile WriteSettings& settings = programs_.settings<WriteSettings>();
  settings.major = static_cast<int>(major(disk));
  settings.minor = static_cast<int>(minor(disk));
  programs_.attach();
}

}  // namespace airlock::guest
