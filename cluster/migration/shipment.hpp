#pragma once

#include "cluster/blobs/folder_store.hpp"
#include "events/log/event_log.hpp"
#include "events/sandbox.hpp"

namespace airlock::cluster {

// The formats in which a sandbox is uploaded. docs/internals/cluster.md says where each part lies.

/// A stretch of a chain. It never changes, and its name ends with its last hash.
struct HistoryPart {
  int version = 1;
  std::string previous;  ///< The name of the part before it. Empty for the first.
  std::vector<ChainLink> events;
};
BOOST_DESCRIBE_STRUCT(HistoryPart, (), (version, previous, events))

/// A piece of a segment that still grows. In the cluster's format 1 it is always the whole.
struct OpenSegment {
  std::uint64_t offset = 0;  ///< The segment's.
  std::uint64_t bytes = 0;
  std::string object;
  std::uint64_t place = 0;  ///< Where the piece begins in the segment's file.
  bool operator==(const OpenSegment&) const = default;
};
BOOST_DESCRIBE_STRUCT(OpenSegment, (), (offset, bytes, object, place))

/// The output so far of the commands that have not ended, by session.
using OpenOutput = std::map<std::string, std::vector<OpenSegment>>;

/// A sandbox's folder as it was with no VM, or a recovery point: an image of it as it ran.
struct UploadedFolder {
  std::uint64_t step = 0;
  Instant since;
  Provision provision;
  StoredFolder files;      ///< None if the sandbox has no disk.
  std::uint64_t link = 0;  ///< Of an image: the last event that it is sure to show.
  bool is_disk_only = false;
};
BOOST_DESCRIBE_STRUCT(UploadedFolder, (), (step, since, provision, files, link, is_disk_only))

/// The index of all that has been uploaded of a sandbox. The last manifest by name is current.
struct Manifest {
  int version = 1;
  std::uint64_t links = 0;
  std::string last_part;
  std::uint64_t links_in_parts = 0;
  std::vector<ChainLink> tail;
  /// The files of the secret store, by their paths in it.
  std::map<std::string, std::string> secrets;
  OpenOutput open_output;
  std::vector<std::string> expired_output;  ///< Sessions whose objects may still be there.
  std::vector<std::string> redacted;        ///< Sessions whose typed text may still be there.
  std::vector<std::string> erased_record;   ///< By hash, the erasures whose parts may still be.
  std::optional<UploadedFolder> folder;
  std::map<std::string, StoredFolder> snapshots;

  /// Whether `folder` is the sandbox's as it is now.
  [[nodiscard]] bool has_folder_of(const Sandbox& sandbox) const;
  /// Whether it has all files of the sandbox that can be uploaded now, and no others.
  [[nodiscard]] bool has_files_of(const Sandbox& sandbox, bool with_all_steps = false) const;
  [[nodiscard]] std::vector<StoredFile> files() const;
};
BOOST_DESCRIBE_STRUCT(Manifest, (),
                      (version, links, last_part, links_in_parts, tail, secrets, open_output,
                       expired_output, redacted, erased_record, folder, snapshots))

/// Names below Context::objects_of().
namespace object {

/// Manifests and open output, which later ones replace. Each name begins with a serial that is
/// never used again, so removing what is old cannot hit what a later owner has written.
inline constexpr const char* current = "current/";
inline constexpr std::string_view manifest_suffix = ".manifest";
/// The parts of the record follow, with the names of their files.
inline constexpr const char* record = "record/";

std::string serial_prefix(std::uint64_t epoch, Revision generation);
/// The prefix of a session's typed text. Each text's digest completes its name.
std::string typed_text_of(const std::string& session);
std::string output_of(const std::string& session);
std::string finished_output(const std::string& session, const std::string& digest);

}  // namespace object

ChainLink link_of(std::uint64_t link, const Record& record);
Record record_of(const ChainLink& link);

/// Whether a folder of the sandbox's own can be uploaded now.
bool has_resting_folder(const Sandbox& sandbox);

/// Its snapshots, and the steps that are listed with them. Other steps wait for its next recovery
/// point, or until it is at rest.
std::vector<std::string> images_to_upload(const Sandbox& sandbox, bool with_all_steps = false);

}  // namespace airlock::cluster
