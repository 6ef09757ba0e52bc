#include "guest/agent/access_watch.hpp"

#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

namespace airlock::guest {

AccessWatch::AccessWatch()
    : notices_(check(inotify_init1(IN_CLOEXEC | IN_NONBLOCK), "watch folders")) {}

void AccessWatch::watch(const std::string& folder) {
  if (watch_ >= 0) inotify_rm_watch(notices_.number(), watch_);
  std::array<char, 4096> stale;
  while (read(notices_.number(), stale.data(), stale.size()) > 0) {
  }
  watch_ = inotify_add_watch(notices_.number(), folder.c_str(),
                             IN_OPEN | IN_CREATE | IN_ATTRIB | IN_ONESHOT);
}

bool AccessWatch::is_untouched() const {
  int waiting = 0;
  return watch_ >= 0 && ioctl(notices_.number(), FIONREAD, &waiting) == 0 && waiting == 0;
}

}  // namespace airlock::guest
