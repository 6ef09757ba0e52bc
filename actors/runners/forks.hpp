#pragma once

#include "actors/runners/services.hpp"

/// Sandboxes that start as copies of another.
///
/// Each has a start image: its own hard links to the source image, made before its first event and
/// removed once it is created. So nothing that happens to the parent or snapshot can harm it.
namespace airlock {

Task<Ancestry> ancestry_from(const Services& services, std::string parent, Provision provision);

/// Copies a sandbox's environment variables to `to`, the id of a sandbox or a snapshot.
Task<void> copy_environment(const Services& services, const Sandbox& from, std::string to);

/// Creates those of a fork's children that do not exist yet, from `image`. If it cannot make
/// all, it deletes the others and throws.
Task<void> create_children(const Services& services, Sandbox parent, Path image);

/// Whether an earlier attempt has made a child from `image`, which the rest must then come from
/// too. If that image is gone, it deletes those children and throws.
Task<bool> fork_has_begun(const Services& services, std::vector<std::string> children, Path image);

Task<bool> all_children_exist(const Services& services, std::vector<std::string> children);

/// Waits until none of them is `creating`, and returns those that never ran.
Task<std::vector<FailedChild>> await_children(const Services& services,
                                              std::vector<std::string> children);

/// Visits the sandbox's sessions, newest first, while `visit` returns true. It waits for the disk.
void for_each_session(const Views& views, const std::string& sandbox,
                      const std::function<bool(const Session&)>& visit);

/// Asks a guest that is a copy which processes it has, and names a new session for each.
Task<std::vector<InheritedProcess>> inherited_processes(const Services& services, Sandbox sandbox,
                                                        std::shared_ptr<Guest> guest);

/// Call it before the fork is committed. `variables` has an entry for each child.
Task<void> store_variables_of_children(const Services& services, std::string parent,
                                       const OperationQueued& fork,
                                       const std::vector<Environment>& variables);
/// Waits for the fork's end, if it has been committed.
Task<void> erase_variables_of_children(const Services& services, std::string parent,
                                       std::string fork);

}  // namespace airlock
