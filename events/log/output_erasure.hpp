#pragma once

#include "base/files.hpp"

/// Erases the output of a command that may go on printing. Calls wait for the disk.
namespace airlock {

/// Keeps a writer and an erasure apart, until it is closed. The folder must exist.
[[nodiscard]] File lock_output(const Path& folder);

/// Puts one empty segment, which begins where the output ends, in the place of all. Its `salt` is
/// 32 random bytes.
void erase_output_so_far(const Path& folder, const std::string& salt);

/// Whether such a segment is all that is left of `length` bytes.
[[nodiscard]] bool is_output_erased(const Path& folder, std::uint64_t length);

}  // namespace airlock
