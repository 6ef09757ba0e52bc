#pragma once

#include "base/files.hpp"
#include "events/machine.hpp"
#include "events/usage.hpp"
#include "vmm-adapter/link/guest.hpp"

namespace airlock {

/// A guest's names and ids. The agent applies them whenever the incarnation is new to it.
struct Identity {
  std::string incarnation;
  std::string host_name;
  std::string machine_id;
};

Identity identity_of(std::string_view sandbox, std::string incarnation);

/// The server's sockets for one version of IP in a VM's network namespace.
struct GateSockets {
  Descriptor tcp;  ///< Listens for every address and port, but hears only SYNs that `raw` has sent.
  Descriptor udp;  ///< Gets the datagrams for every address and port.
  Descriptor raw;  ///< Gets the guest's SYNs, and sends whole IP packets.
};

/// The gate, which gets all of a VM's TCP and UDP.
struct EgressSockets {
  GateSockets v4;
  GateSockets v6;  ///< Closed if the host's kernel has no IPv6.
};

enum class CapturePurpose {
  snapshot,
  fork,  ///< The image is cloned at once, and then removed.
  disk,  ///< The guest has no memory. The image can only be booted.
};

/// A guest's memory and disk at one moment, copied aside so that the guest can run on.
class Capture {
 public:
  virtual ~Capture() = default;

  /// Stores the new pages, and durably makes the new folder `image`. Call it once, before the guest
  /// is saved or captured again.
  virtual Task<StoredBytes> store(Path image) = 0;
};

/// A prepared rollback to an image: the image has been checked, and disk space is reserved.
class Rollback {
 public:
  virtual ~Rollback() = default;

  /// Makes the folder, whose process must have ended, a clone of the image. If this is cut short,
  /// the folder is lost until a rollback has been prepared and applied again.
  virtual Task<void> apply() = 0;
};

/// A VMM process. Dropping the last reference leaves the process as it is.
/// If the process dies, calls throw `operation_failed` with a `reason` detail.
class Machine {
 public:
  virtual ~Machine() = default;

  /// Both do nothing if the machine is in that state already. Pausing closes a link that is not
  /// held. Resuming first discards the folder's memory image for good, since the disk will move on.
  virtual Task<void> resume() = 0;
  virtual Task<void> pause() = 0;

  /// Like pause(), but an idle link may stay open. Resume the machine before any other use of it.
  virtual Task<void> park() { return pause(); }

  /// Resumes the link to a running guest if that is held, and else opens a new one in its place.
  /// Then it sets the guest's identity and clock.
  virtual Task<std::shared_ptr<Guest>> connect(Identity identity) = 0;

  /// Frees the host's blocks of files that the connected guest has deleted, if those seem to come
  /// to at least `deleted_bytes_min`. With 0 it always trims.
  virtual Task<void> trim(protocol::Usage /*usage*/, std::int64_t /*deleted_bytes_min*/) {
    co_return;
  }

  /// Prepares a connected guest for a pause: stops its processes until the next connect(), and asks
  /// which blocks it has written. Without this, or if it fails, a capture reads the whole disk.
  virtual Task<void> freeze() { co_return; }

  /// Writes the memory image of a paused machine into its folder, and syncs that and the disk.
  virtual Task<void> save() = 0;

  /// Copies what has changed in a paused machine whose folder has no memory image.
  virtual Task<std::unique_ptr<Capture>> capture(CapturePurpose purpose) = 0;

  /// Waits until the process has ended.
  virtual Task<Reason> death() = 0;
};

enum class BootPurpose {
  sandbox,
  image,  ///< For a base snapshot, or a look at a disk. It dies with the server.
};

/// Runs virtual machines, each out of a folder that holds all that it needs (machine_folder.hpp).
/// An image is such a folder with a memory image in it and no process.
///
/// For the I/O thread only. No call has a deadline of its own, but each can be cancelled. Whatever
/// a failed or cancelled call leaves behind, halt() or remove() clears away.
class Vmm {
 public:
  virtual ~Vmm() = default;

  /// Both describe the processes that it starts from now on.
  [[nodiscard]] virtual const Platform& platform() const = 0;
  [[nodiscard]] virtual const Isolation& isolation() const = 0;

  /// Both start a paused process. boot() starts from the folder's disk and discards any memory
  /// image. restore() loads it, and throws `failed_precondition` if it is damaged or incompatible.
  virtual Task<std::shared_ptr<Machine>> boot(Path folder, MachineSize size,
                                              BootPurpose purpose) = 0;
  virtual Task<std::shared_ptr<Machine>> restore(Path folder) = 0;

  /// Takes over the folder's process, which nobody else may hold. Null if there is none.
  virtual Task<std::shared_ptr<Machine>> adopt(Path folder) = 0;

  /// Why guests can have no network, if they cannot.
  [[nodiscard]] virtual std::optional<std::string> why_no_network() const { return {}; }

  /// Opens the VM's gate; close earlier sockets first. Returns nullopt if the VM has no network.
  virtual Task<std::optional<EgressSockets>> open_egress_sockets(Path folder) = 0;

  /// The counters of the folder's process, if it has one. The reading's time is left to the caller.
  virtual Task<std::optional<VmReading>> measure(Path /*folder*/) { co_return std::nullopt; }

  /// Kills the folder's process, if it has one, and waits until it is gone.
  virtual Task<void> halt(Path folder) = 0;

  /// Makes the new folder `to` from an image, sharing all that can be shared. It is durable once
  /// its guest has been resumed, or its memory image discarded.
  virtual Task<void> clone(Path image, Path to) = 0;

  /// Makes the new folder `to`, which boots from a copy of the disk of a guest that does not run.
  virtual Task<void> copy_disk(Path folder, Path to) {
    return clone(std::move(folder), std::move(to));
  }

  /// Like clone(), but shares the disk too. `to` may then only be cloned or removed.
  virtual Task<void> share(Path image, Path to) = 0;

  /// Captures a guest that is suspended or, for its disk, stopped. It must stay so until the
  /// capture is stored.
  virtual Task<std::unique_ptr<Capture>> capture(Path folder, CapturePurpose purpose) = 0;

  /// Prepares to roll `folder` back to `image`, in the new folder `draft`. A running guest must be
  /// paused, and sees no change. Throws `failed_precondition` if the image's disk is damaged, or if
  /// `must_wake` is set and its memory could not be restored.
  virtual Task<std::unique_ptr<Rollback>> prepare_rollback(Path image, Path folder, Path draft,
                                                           bool must_wake) = 0;

  /// Durably gives a folder that another host has uploaded its flat disk. It takes what it can use
  /// from `earlier`, an unpacked image of the same guest, and removes that folder, if it exists.
  virtual Task<void> unpack(Path /*folder*/, Path earlier) { return remove(std::move(earlier)); }
  /// Does ahead of time what the first restore of an image would take longest over.
  virtual Task<void> cache_memory(Path /*image*/) { co_return; }

  /// Runs the garbage collector, which frees stored pages that no folder in `parents` needs. It may
  /// never return, so run it in the background.
  virtual Task<void> collect(std::vector<Path> /*parents*/) { co_return; }

  /// About how many stored bytes `image` needs that the earlier image `base` does not.
  virtual Task<std::int64_t> bytes_beyond(Path /*image*/, Path /*base*/) { co_return 0; }

  virtual Task<bool> has_image(Path folder) = 0;
  virtual Task<void> discard_image(Path folder) = 0;

  /// Renames a folder, with its process if it has one. Nobody may hold that process.
  virtual Task<void> move(Path from, Path to) = 0;

  /// Halts the folder's process and removes the folder, which need not exist.
  virtual Task<void> remove(Path folder) = 0;

  /// The names of the folders in `parent`.
  virtual Task<std::vector<std::string>> list(Path parent) = 0;
};

}  // namespace airlock
