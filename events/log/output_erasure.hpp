#pragma once

#include "base/files.hpp"

/// Erases the output of a command that may go on printing. Calls wait for the disk.
namespace airlock {

/// Keeps a writer and an erasure apart while the result is open. `folder` must exist.
[[nodiscard]] File lock_output(const Path& folder);

/// Replaces all segments with one empty segment that begins where the output ends. `salt` is 32
/// random bytes.
void erase_output_so_far(const Path& folder, const std::string& salt);

/// Whether erase_output_so_far() has erased all `length` bytes of the output.
[[nodiscard]] bool is_output_erased(const Path& folder, std::uint64_t length);

}  // namespace airlock
