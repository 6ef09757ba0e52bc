#pragma once

#include "cluster/clients/coordinator.hpp"

namespace airlock::cluster {

/// A cluster's format says what its nodes may write to etcd and S3. It rises once every member
/// reads a newer one, and never falls. To add one, name it here, make it `newest`, and write the
/// new thing only if Context::format has reached it.
namespace cluster_format {

inline constexpr int whole_images = 1;
inline constexpr int packs = 2;
inline constexpr int text_apart = 2;
inline constexpr int rotated_tokens = 2;
inline constexpr int recovery_points = 2;
inline constexpr int newest = packs;

}  // namespace cluster_format

/// Lies among the nodes' records, with the format as its `version`, and is absent in format 1.
///
/// A node checks the cluster's own record only as its process starts, so the format can rise
/// between that and its joining. But every node reads all of `nodes/` before it serves, and
/// refuses a version that it does not know.
inline constexpr std::string_view format_mark_key = "nodes/@format";

Change format_mark(int format);
/// Throws if this Airlock cannot read that format.
int format_in_mark(const Entry& mark);

/// Raises the format to the newest that this Airlock and every member read, be it up or down.
/// Does nothing if a node joins meanwhile. Returns whether it has raised it.
Task<bool> raise_format(Coordinator& coordinator);

}  // namespace airlock::cluster
