#pragma once

#include <sys/types.h>

#include "base/files.hpp"
#include "guest/files/tar.hpp"

namespace airlock::cli {

/// Standard input, for an upload that may have to start over. A file is read again. What comes from
/// a pipe is kept in a temporary file with no name, up to 256 MiB.
class ReplayableInput {
 public:
  ReplayableInput();

  /// Hands over all of the input from its start. Throws if some of that is no longer kept.
  void send_to(const files::ByteSink& sink);

 private:
  void keep(std::string_view bytes);

  off_t start_;  ///< Negative if the input cannot seek.
  Descriptor copy_;
  off_t length_ = 0;  ///< Of what has been read.
};

}  // namespace airlock::cli
