#pragma once

#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <set>

#include "base/byte_stream.hpp"
#include "base/clock.hpp"

namespace airlock::http {

/// A connection to another node. Dropping it closes it.
class PeerLink final : public ByteStream {
 public:
  PeerLink(const PeerLink&) = delete;
  PeerLink& operator=(const PeerLink&) = delete;
  ~PeerLink() override { group_->open.erase(this); }

  Task<std::string> read() override;
  Task<void> write(std::string bytes) override;
  Task<void> finish() override;

  /// Runs `work` with the link moved to the calling thread, which must be alone in using it.
  Task<void> borrow_for(Task<void> work);

 private:
  friend class PeerLinks;

  /// All links to one node.
  struct Group {
    std::string url;
    std::set<PeerLink*> open;
    std::atomic<bool> was_heard = false;
  };

  PeerLink(asio::ip::tcp::socket socket, std::shared_ptr<Group> group);
  [[nodiscard]] bool is_open_and_quiet();
  /// Makes its calls fail, also while another thread has borrowed it.
  void cut();

  asio::ip::tcp::socket socket_;
  std::shared_ptr<Group> group_;
  Instant idle_since_;
  bool is_flooded_ = false;
  std::mutex moving_;  ///< Keeps cut() from a socket that is between threads.
  std::atomic<bool> is_cut_ = false;
};

/// Makes and keeps the connections to other nodes. An answer may take any time, so no request has a
/// deadline: a node that keeps links waiting is probed instead, and they are cut if it stays
/// silent.
class PeerLinks {
 public:
  /// The other side must keep an idle connection for longer than this.
  static constexpr std::chrono::seconds idle_time_max{30};

  /// `probe` is the text of a HEAD request. With no `ca_file`, the system's CAs are trusted.
  PeerLinks(Runtime runtime, std::string ca_file, std::string probe)
      : runtime_(std::move(runtime)), ca_file_(std::move(ca_file)), probe_(std::move(probe)) {}

  [[nodiscard]] Executor data_thread() const { return runtime_.data_thread(); }

  /// Returns an idle link to `url`, or a new one. Throws within seconds if nothing listens there.
  Task<std::shared_ptr<PeerLink>> take(std::string url);
  /// Keeps a link for reuse. It must be able to carry another request.
  void give_back(std::shared_ptr<PeerLink> link);
  /// Closes the idle links to `url`. Call it when one has failed, as the rest are likely stale.
  void drop_idle(const std::string& url);

 private:
  struct Destination {
    std::shared_ptr<PeerLink::Group> group;
    std::vector<std::shared_ptr<PeerLink>> idle;  ///< The longest idle first.
  };

  Task<asio::ip::tcp::socket> dial(std::string url) const;
  Task<void> watch(std::string url);
  Task<void> probe(std::string url);

  Runtime runtime_;
  std::string ca_file_;
  std::string probe_;
  std::map<std::string, Destination> destinations_;  ///< Each has a watch(), which removes it.
};

}  // namespace airlock::http
