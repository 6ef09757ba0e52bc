#pragma once

#include "base/files.hpp"
#include "cluster/json.hpp"

/// A sparse file as parts of about 4 MiB. A part is a series of pages that are not all zeroes, each
/// after its offset, so equal content gives equal parts wherever the holes are. Calls wait for the
/// disk.
namespace airlock::cluster {

struct FilePart {
  std::uint64_t offset = 0;  ///< Where the part before it ends.
  std::string sha256;        ///< In hex.
};
BOOST_DESCRIBE_STRUCT(FilePart, (), (offset, sha256))

/// A file's list of parts. The SHA-256 of its JSON is the digest that identifies the file.
struct FileIndex {
  int version = 1;
  std::uint64_t size = 0;
  std::vector<FilePart> parts;
};
BOOST_DESCRIBE_STRUCT(FileIndex, (), (version, size, parts))

FileIndex index_file(const File& file);
std::string digest_of_index(const FileIndex& index);

/// Throws if the file has changed since it was indexed.
std::string read_file_part(const File& file, const FilePart& part);
void write_file_part(const File& file, std::string_view bytes);

}  // namespace airlock::cluster
