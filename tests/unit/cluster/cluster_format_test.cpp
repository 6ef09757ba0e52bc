#include "tests/support/catch.hpp"

#include "base/threads.hpp"
#include "cluster/records.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/memory_cluster.hpp"

namespace airlock::cluster {
namespace {

// As 0.1.0 writes it, with no word of formats.
constexpr const char* old_node_record = R"({"version":1,"disk":"d","is_lost":false})";

struct OldCluster {
  OldCluster() {
    etcd.apply(
        {{key::cluster_record, to_text(ClusterRecord{.version = 1, .id = "id", .key = "00"})}});
    join_upgraded("a");
  }
  ~OldCluster() { threads.shut_down(); }

  void join_upgraded(const std::string& name) {
    etcd.apply({{key::nodes + name, to_text(NodeRecord{.max_format = cluster_format::newest})}});
  }

  /// Tries to raise it first.
  int format() {
    threads.run(discard(raise_format(etcd)));
    const auto cluster_record =
        decode_record<ClusterRecord>(etcd.read(key::cluster_record, false).at(0));
    const auto mark = only_entry(etcd.read(std::string(format_mark_key), false));
    CHECK(cluster_record.version == (mark ? format_in_mark(*mark) : 1));
    CHECK(cluster_record.id == "id");
    return cluster_record.version;
  }

  Threads threads;
  testing::MemoryCoordinator etcd;
};

TEST_CASE_METHOD(OldCluster, "the format rises with the last node, and never falls") {
  etcd.apply({{"nodes/b", old_node_record}});
  CHECK(format() == 1);
  join_upgraded("b");
  CHECK(format() == 2);
  etcd.apply({{"nodes/b", old_node_record}});
  CHECK(format() == 2);
}

TEST_CASE_METHOD(OldCluster, "a node that has been given up does not hold the format back") {
  etcd.apply({{"nodes/b", to_text(NodeRecord{.is_lost = true})}});
  CHECK(format() == 2);
}

TEST_CASE_METHOD(OldCluster, "an old node that joins between the check and the rise prevents it") {
  const std::string name = GENERATE("nodes/a", "nodes/newcomer");
  etcd.before_next_write = [&] { etcd.apply({{name, old_node_record}}); };
  CHECK(format() == 1);
  CHECK(!etcd.before_next_write);
}

TEST_CASE("a format that is newer than this Airlock is refused") {
  const Change mark = format_mark(cluster_format::newest + 1);
  CHECK(testing::refusal_of([&] { return format_in_mark({mark.key, *mark.value}); }) ==
        "failed_precondition");
}

}  // namespace
}  // namespace airlock::cluster
