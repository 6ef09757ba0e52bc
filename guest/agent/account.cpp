#include "guest/agent/account.hpp"

#include <grp.h>
#include <pwd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <optional>
#include <system_error>

#include "guest/agent/posix.hpp"
#include "guest/agent/refusal.hpp"

namespace airlock::guest {
namespace {

// Parses a copy in memory, so that a FIFO or a device in the file's place cannot hang the agent.
class AccountTable {
 public:
  explicit AccountTable(const std::string& path) {
    try {
      text_ = read_file(path);
    } catch (const std::system_error& error) {
      if (error.code() == std::errc::not_enough_memory) throw;
    }
    text_ += '\n';
    file_.reset(fmemopen(text_.data(), text_.size(), "r"));
    if (!file_) throw_errno("read", path);
  }
  std::FILE* file() const { return file_.get(); }

 private:
  std::string text_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

std::string field_or(const char* field, const char* fallback) {
  return field != nullptr && *field != 0 ? field : fallback;
}

std::optional<Account> read_passwd_entry(const std::string& name) {
  const AccountTable table("/etc/passwd");
  while (const passwd* entry = fgetpwent(table.file())) {
    if (name != entry->pw_name) continue;
    return Account{.name = name,
                   .user = entry->pw_uid,
                   .group = entry->pw_gid,
                   .home = field_or(entry->pw_dir, "/"),
                   .shell = field_or(entry->pw_shell, "/bin/sh")};
  }
  return std::nullopt;
}

std::vector<gid_t> read_groups(const Account& account) {
  std::vector<gid_t> groups{account.group};
  const AccountTable table("/etc/group");
  while (const group* entry = fgetgrent(table.file())) {
    if (entry->gr_gid == account.group) continue;
    for (char** member = entry->gr_mem; member != nullptr && *member != nullptr; ++member) {
      if (account.name == *member) groups.push_back(entry->gr_gid);
    }
  }
  return groups;
}

}  // namespace

// glibc's wrappers would try to change the agent's other thread too, which the child lacks.
void become(const Account& account) {
  check(syscall(SYS_setgroups, account.groups.size(), account.groups.data()), "join the groups");
  check(syscall(SYS_setgid, account.group), "change the group");
  check(syscall(SYS_setuid, account.user), "change the user");
}

Account find_account(const std::string& name) {
  std::optional<Account> account = read_passwd_entry(name);
  if (!account && name == "root") account = Account{.name = name, .home = "/", .shell = "/bin/sh"};
  if (!account) throw Refused("invalid", "the sandbox has no user " + in_quotes(name));
  account->groups = read_groups(*account);
  return std::move(*account);
}

}  // namespace airlock::guest
