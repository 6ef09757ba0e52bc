#pragma once

#include "events/session.hpp"
#include "images/build/copied_files.hpp"

/// What E2B's SDKs expect of every template, as commands for a build's sandbox.
namespace airlock {

/// Gives an image the account `user`, sudo, bash, and a profile that keeps PATH.
/// It uses up the file of pack_stand_in_sudo(), which must have been unpacked into `/`.
CommandSpec image_preparation(bool may_install);
CopiedFiles pack_stand_in_sudo(const Path& scratch, const Path& archive);

/// The command that adds the account `name` or `name:group` if missing. Empty if none is needed.
std::optional<CommandSpec> account_preparation(const std::string& user);

}  // namespace airlock
