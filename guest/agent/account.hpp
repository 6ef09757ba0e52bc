#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace airlock::guest {

struct Account {
  std::string name;
  uid_t user = 0;
  gid_t group = 0;
  std::vector<gid_t> groups;
  std::string home;
  std::string shell;
};

/// Reads /etc/passwd and /etc/group directly: a static program cannot load NSS modules.
/// Takes `user` or `user:group`, each a name or a number. Throws Refused for an unknown name.
/// `root` and all numbers exist even if the files do not.
Account find_account(const std::string& user);

/// Switches the calling process to the account's user and groups. For a child of the agent.
void become(const Account& account);

}  // namespace airlock::guest
