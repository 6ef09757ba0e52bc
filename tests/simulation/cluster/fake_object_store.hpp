#pragma once

#include "cluster/object_store.hpp"
#include "tests/simulation/cluster/network.hpp"

namespace airlock::simulation {

using Bucket = std::map<std::string, std::string>;

class FakeObjectStore final : public cluster::ObjectStore {
 public:
  FakeObjectStore(Site& site, Network& network, Bucket& bucket)
      : site_(site), network_(network), bucket_(bucket) {}

  Task<void> put(std::string name, std::string bytes) override {
    return discard(network_.ask(site_, s3_name, [this, name, bytes] {
      site_.world.trace(site_.name + " puts", name);
      bucket_[name] = bytes;
      return Done{};
    }));
  }

  Task<std::optional<std::string>> get(std::string name) override {
    return network_.ask(site_, s3_name, [this, name] {
      return bucket_.contains(name) ? std::optional(bucket_.at(name)) : std::nullopt;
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

 private:
  Site& site_;
  Network& network_;
  Bucket& bucket_;
};

}  // namespace airlock::simulation
