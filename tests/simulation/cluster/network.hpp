#pragma once

#include <any>
#include <set>

#include "tests/simulation/world.hpp"

namespace airlock::simulation {

inline constexpr const char* etcd_name = "etcd";
inline constexpr const char* s3_name = "S3";

/// What lies between the nodes, etcd and S3. A message arrives whatever becomes of its sender.
class Network {
 public:
  static constexpr Duration lateness_max = 40s;

  explicit Network(World& world) : world_(world) {}

  /// An empty `other` stands for everybody.
  void cut(const std::string& one, const std::string& other, Duration length);
  [[nodiscard]] bool connects(const std::string& one, const std::string& other) const;

  /// Has `arrive` called soon, late or never.
  void send(const std::string& from, const std::string& to, std::function<void()> arrive);

  using Reply = std::function<void(Result<std::any>)>;
  /// Has `serve` called at the other end, and waits for its reply. It must own what it refers to.
  Task<std::any> exchange(Site& from, std::string to, Duration timeout,
                          std::function<void(Reply)> serve);

  /// The same for a service that answers at once.
  template <class Work, class Value = std::invoke_result_t<Work>>
  Task<Value> ask(Site& from, std::string service, Work work) {
    const auto serve = [work](const Reply& reply) {
      reply(attempt([&] { return std::any(work()); }));
    };
    co_return std::any_cast<Value>(
        co_await exchange(from, service, world_.pick<Duration>({300ms, 4s}), serve));
  }

  std::size_t fault_rarity = 0;

 private:
  World& world_;
  std::multiset<std::pair<std::string, std::string>> cuts_;
};

}  // namespace airlock::simulation
