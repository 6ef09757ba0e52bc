#pragma once

#include <functional>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/time.hpp"

/// Small files that hold one JSON object, with a version and a checksum. Calls wait for the disk.
namespace airlock {

/// A `failed_precondition` that names the file.
Failure damaged_file(const Path& file);
bool is_damaged_file(const Error& error);

/// Adds the field `checksum`. After a crash the file is either the old one or the new one.
void write_json_file(const Path& file, Json object);

/// Gives the object to `decode`, or returns false if there is no such file. Throws damaged_file()
/// if it cannot be read, fails its checksum or makes `decode` throw, and another failure if it is
/// of a newer version. No message quotes the content. The files of 0.1.0 have no checksum.
bool read_json_file(const Path& file, int version_newest,
                    const std::function<void(const Json&)>& decode);

Instant modified_at(const Path& file);

}  // namespace airlock
