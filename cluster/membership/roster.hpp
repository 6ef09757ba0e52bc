#pragma once

#include "cluster/context.hpp"

namespace airlock::cluster {

/// This node's copy of who is in the cluster, and of its format, kept by watching etcd.
class Roster {
 public:
  struct Enrolled {
    NodeRecord record;
    Revision generation = 0;
  };

  explicit Roster(Context& context) : context_(context) {}

  void start();
  Task<void> refresh();

  /// The nodes that have not been given up, by name.
  [[nodiscard]] const std::map<std::string, Member>& members() const { return members_; }
  [[nodiscard]] const std::map<std::string, Enrolled>& enrolled() const { return enrolled_; }

  /// Rereads etcd if the node seems missing or down. Throws `otherwise` if it is missing.
  Task<Member> member(std::string name, Errc otherwise);

 private:
  struct Mirror {
    const char* prefix;
    Revision revision = 0;
    std::map<std::string, Entry> entries;  ///< By node.
  };

  Task<void> follow(Mirror& mirror);
  Task<void> raise_format_if_due() const;
  void derive(const std::string& name);

  Context& context_;
  Mirror records_{key::nodes};
  Mirror offers_{key::alive};
  std::map<std::string, Member> members_;
  std::map<std::string, Enrolled> enrolled_;
};

}  // namespace airlock::cluster
