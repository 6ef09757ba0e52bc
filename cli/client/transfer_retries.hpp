#pragma once

#include <chrono>
#include <functional>

#include "base/crypto.hpp"
#include "base/error.hpp"
#include "cli/client/archive_transfer.hpp"
#include "guest/files/tar.hpp"

/// Transfers of archives that outlive their connection, and so a restart of the server.
namespace airlock::cli {

/// Called for each attempt, since a server that restarts may have a new address.
using OpenTransfer = std::function<std::unique_ptr<ArchiveTransfer>()>;

/// Decides whether a transfer that has failed is worth another attempt.
class TransferRetries {
 public:
  /// Waits a moment before a retry, or throws `failure`. `bytes` is how far the attempt got.
  void pause_or_throw(const Failure& failure, std::uint64_t bytes);

  /// Once a transfer has been cut, a server that cannot be found counts as one that is restarting.
  [[nodiscard]] std::unique_ptr<ArchiveTransfer> open(const OpenTransfer& opener) const;

 private:
  std::optional<std::chrono::steady_clock::time_point> give_up_at_;
  std::uint64_t furthest_ = 0;
  int cuts_ = 0;  ///< Since an attempt last got further than those before it.
};

/// Uploads what `produce` makes. After a cut it is called again, and the whole archive is extracted
/// over the part that had arrived.
void upload_archive(const OpenTransfer& open,
                    const std::function<void(const files::ByteSink&)>& produce);

/// After a cut it asks for the archive again and skips what it has handed out, which must not have
/// changed.
class ArchiveDownload {
 public:
  explicit ArchiveDownload(OpenTransfer open) : open_(std::move(open)) {}

  /// Returns the next bytes, which stay valid until the next call. Empty at the end.
  std::string_view read();

 private:
  /// Returns the first new bytes, if some came with the last of the old.
  std::string_view reopen();

  OpenTransfer open_;
  std::unique_ptr<ArchiveTransfer> transfer_;
  TransferRetries retries_;
  std::uint64_t length_ = 0;
  Sha256 hash_;
};

}  // namespace airlock::cli
