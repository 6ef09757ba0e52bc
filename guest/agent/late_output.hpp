#pragma once

#include <sys/types.h>

#include <list>
#include <map>
#include <optional>

#include "guest/agent/event_loop.hpp"

namespace airlock::guest {

/// Takes the output that the host does not follow, so that its writers neither block nor die, and
/// keeps the latest of it in a file for each command. The files are in memory, since a write to the
/// disk could make the agent wait for a thaw that only it can bring.
class LateOutput {
 public:
  struct Writer {
    std::string process;
    uid_t user = 0;
  };

  /// Past `bytes_max` in all, the files that were written longest ago are removed.
  LateOutput(EventLoop& loop, std::size_t bytes_max);
  /// Keeps the reading end of a pipe until its last writer has gone.
  void adopt(Descriptor pipe, Writer writer);

 private:
  struct Source {
    Descriptor pipe;
    Writer writer;
    std::optional<Watch> watch;
  };
  struct Log {
    std::string name;
    std::size_t bytes = 0;
    std::size_t older_bytes = 0;  ///< Of the file that was rotated out.
  };
  void read_from(int pipe);
  void keep(const Writer& writer, std::string_view bytes);
  void remove_oldest();

  EventLoop& loop_;
  std::size_t bytes_max_;
  std::size_t bytes_used_ = 0;
  Descriptor folder_;
  std::map<int, Source> sources_;
  std::list<Log> logs_;  // The latest to be written is first.
};

}  // namespace airlock::guest
