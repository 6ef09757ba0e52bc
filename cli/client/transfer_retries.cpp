#include "cli/client/transfer_retries.hpp"

#include <thread>

#include "cli/terminal/terminal.hpp"

namespace airlock::cli {
namespace {

constexpr std::chrono::seconds transfer_outage_max{30};
constexpr std::chrono::milliseconds transfer_retry_delay{200};
// A file that cannot be read cuts every download at the same place.
constexpr int fruitless_cuts_max = 3;

Failure source_has_changed() {
  return {Errc::operation_failed,
          "the transfer was cut, and the files have changed since it began; copy them again"};
}

}  // namespace

void TransferRetries::pause_or_throw(const Failure& failure, std::uint64_t bytes) {
  const bool was_cut = failure.code() == Errc::link_lost;
  // Do not retry a server that has never answered.
  const bool is_away = failure.code() == Errc::service_unavailable ||
                       (failure.code() == Errc::not_ready && give_up_at_);
  if (!was_cut && !is_away) throw Failure(failure.error());

  const auto now = std::chrono::steady_clock::now();
  const bool is_further = bytes > furthest_;
  furthest_ = std::max(furthest_, bytes);
  if (is_further) cuts_ = 0;
  if (was_cut && ++cuts_ > fruitless_cuts_max) throw Failure(failure.error());
  if (!give_up_at_) complain("the transfer was interrupted; trying again");
  if (!give_up_at_ || was_cut || is_further) give_up_at_ = now + transfer_outage_max;
  if (now >= *give_up_at_) throw Failure(failure.error());
  std::this_thread::sleep_for(transfer_retry_delay);
}

std::unique_ptr<ArchiveTransfer> TransferRetries::open(const OpenTransfer& opener) const try {
  return opener();
} catch (const Failure& failure) {
  if (!give_up_at_) throw;
  throw Failure(Errc::not_ready, failure.error().message);
}

void upload_archive(const OpenTransfer& open,
                    const std::function<void(const files::ByteSink&)>& produce) {
  for (TransferRetries retries;;) {
    std::uint64_t sent = 0;
    try {
      const std::unique_ptr<ArchiveTransfer> transfer = retries.open(open);
      produce([&](std::string_view bytes) {
        transfer->write(bytes);
        sent += bytes.size();
      });
      return transfer->finish();
    } catch (const Failure& failure) {
      retries.pause_or_throw(failure, sent);
    }
  }
}

std::string_view ArchiveDownload::read() {
  for (;; transfer_.reset()) {
    try {
      std::string_view bytes = transfer_ ? std::string_view() : reopen();
      if (bytes.empty()) bytes = transfer_->read();
      hash_.update(bytes);
      length_ += bytes.size();
      return bytes;
    } catch (const Failure& failure) {
      retries_.pause_or_throw(failure, length_);
    }
  }
}

std::string_view ArchiveDownload::reopen() {
  transfer_ = retries_.open(open_);
  Sha256 repeated;
  std::string_view bytes;
  for (std::uint64_t left = length_; left > 0;) {
    bytes = transfer_->read();
    if (bytes.empty()) throw source_has_changed();
    const std::string_view known = bytes.substr(0, left);
    repeated.update(known);
    left -= known.size();
    bytes.remove_prefix(known.size());
  }
  if (repeated.digest() != hash_.digest()) throw source_has_changed();
  return bytes;
}

}  // namespace airlock::cli
