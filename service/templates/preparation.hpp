#pragma once

#include "events/session.hpp"

/// What E2B's SDKs expect of every template, as commands for a build's sandbox.
namespace airlock {

/// A program for images that have no sudo.
std::string_view stand_in_sudo();
inline constexpr const char* stand_in_sudo_path = "/.airlock-sudo";

/// Gives an image the account `user`, sudo, bash, systemd, and a profile that keeps PATH.
/// It uses up the file at `stand_in_sudo_path`.
CommandSpec image_preparation(bool may_install);

/// The command that adds the account `name` or `name:group` if missing. Empty if none is needed.
std::optional<CommandSpec> account_preparation(const std::string& user);

}  // namespace airlock
