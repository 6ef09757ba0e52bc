#pragma once

#include "cluster/clients/object_store.hpp"
#include "tests/simulation/cluster/network.hpp"

namespace airlock::simulation {

struct StoredObject {
  std::string bytes;
  bool is_stray = false;  ///< Its sender had given up or been given up, so nobody clears it away.
};
using Bucket = std::map<std::string, StoredObject>;

class FakeObjectStore final : public cluster::ObjectStore {
 public:
  FakeObjectStore(Site& site, Network& network, Bucket& bucket)
      : site_(site), network_(network), bucket_(bucket) {}

  [[nodiscard]] std::string address_of(const std::string& name) const override { return name; }

  Task<void> put(std::string name, std::string bytes) override {
    const auto sender = std::make_shared<Done>();
    co_await network_.ask(site_, s3_name, [this, name, bytes, waiting = std::weak_ptr(sender)] {
      site_.world.trace(site_.name + " puts", name);
      bucket_[name] = {bytes, waiting.expired() || is_given_up()};
      return Done{};
    });
  }

  Task<std::optional<std::string>> get(std::string name) override {
    return network_.ask(site_, s3_name, [this, name] {
      return bucket_.contains(name) ? std::optional(bucket_.at(name).bytes) : std::nullopt;
    });
  }

  Task<std::vector<std::string>> list(std::string prefix) override {
    return network_.ask(site_, s3_name, [this, prefix] {
      std::vector<std::string> names;
      for (auto object = bucket_.lower_bound(prefix);
           object != bucket_.end() && object->first.starts_with(prefix); ++object) {
        names.push_back(object->first);
      }
      return names;
    });
  }

  Task<void> remove(std::string name) override {
    return discard(network_.ask(site_, s3_name, [this, name] {
      site_.world.trace(site_.name + " removes", name);
      return bucket_.erase(name);
    }));
  }

  std::function<bool()> is_given_up;

 private:
  Site& site_;
  Network& network_;
  Bucket& bucket_;
};

}  // namespace airlock::simulation
