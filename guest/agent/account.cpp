#include "guest/agent/account.hpp"

#include <grp.h>
#include <pwd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <memory>
#include <optional>
#include <system_error>

#include "guest/agent/posix.hpp"
#include "guest/agent/refusal.hpp"

namespace airlock::guest {
namespace {

std::string read_account_file(const std::string& path) try {
  return read_file(path);
} catch (const std::system_error& error) {
  if (error.code() == std::errc::not_enough_memory) throw;
  return {};
}

// The files are read into memory first, so that a FIFO in their place cannot hang the agent.
struct AccountFiles {
  std::string users = read_account_file("/etc/passwd");
  std::string groups = read_account_file("/etc/group");
  bool operator==(const AccountFiles&) const = default;
};

class AccountTable {
 public:
  explicit AccountTable(const std::string& text) : text_(text + '\n') {
    file_.reset(fmemopen(text_.data(), text_.size(), "r"));
    if (!file_) throw_errno("read", "the accounts");
  }
  std::FILE* file() const { return file_.get(); }

 private:
  std::string text_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

std::string field_or(const char* field, const char* fallback) {
  return field != nullptr && *field != 0 ? field : fallback;
}

std::optional<id_t> parse_id(const std::string& text) {
  id_t id = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
  // The highest id is refused, since to the kernel it means "leave the id unchanged".
  if (error != std::errc() || end != text.data() + text.size() || id == UINT32_MAX) return {};
  return id;
}

gid_t find_group(const AccountFiles& files, const std::string& name) {
  if (const std::optional<id_t> id = parse_id(name)) return *id;
  const AccountTable table(files.groups);
  while (const group* entry = fgetgrent(table.file())) {
    if (name == entry->gr_name) return entry->gr_gid;
  }
  if (name == "root") return 0;
  throw Refused("invalid", "the sandbox has no group " + in_quotes(name));
}

std::optional<Account> read_passwd_entry(const AccountFiles& files, const std::string& name) {
  const AccountTable table(files.users);
  while (const passwd* entry = fgetpwent(table.file())) {
    if (name != entry->pw_name && parse_id(name) != entry->pw_uid) continue;
    return Account{.name = entry->pw_name,
                   .user = entry->pw_uid,
                   .group = entry->pw_gid,
                   .home = field_or(entry->pw_dir, "/"),
                   .shell = field_or(entry->pw_shell, "/bin/sh")};
  }
  return std::nullopt;
}

std::vector<gid_t> read_groups(const AccountFiles& files, const Account& account) {
  std::vector<gid_t> groups{account.group};
  const AccountTable table(files.groups);
  while (const group* entry = fgetgrent(table.file())) {
    if (entry->gr_gid == account.group) continue;
    for (char** member = entry->gr_mem; member != nullptr && *member != nullptr; ++member) {
      if (account.name == *member) groups.push_back(entry->gr_gid);
    }
  }
  return groups;
}

Account parse_account(const AccountFiles& files, const std::string& user) {
  const std::size_t colon = user.find(':');
  const std::string name = user.substr(0, colon);
  std::optional<Account> account = read_passwd_entry(files, name);
  if (const std::optional<id_t> id = name == "root" ? 0 : parse_id(name); id && !account) {
    account = Account{.name = name, .user = *id, .home = "/", .shell = "/bin/sh"};
  }
  if (!account) throw Refused("invalid", "the sandbox has no user " + in_quotes(name));
  if (colon == std::string::npos) {
    account->groups = read_groups(files, *account);
  } else {
    account->group = find_group(files, user.substr(colon + 1));
    account->groups = {account->group};
  }
  return std::move(*account);
}

}  // namespace

// glibc's wrappers would try to change the agent's other thread too, which the child lacks.
void become(const Account& account) {
  check(syscall(SYS_setgroups, account.groups.size(), account.groups.data()), "join the groups");
  check(syscall(SYS_setgid, account.group), "change the group");
  check(syscall(SYS_setuid, account.user), "change the user");
}

Account find_account(const std::string& user) {
  constexpr std::size_t kept_bytes_max = 64 * 1024;
  struct Lookup {
    std::string user;
    AccountFiles files;
    Account account;
  };
  // Caches the last lookup: parsing takes far longer than reading, and the user seldom changes.
  static std::optional<Lookup> last;
  AccountFiles files;
  if (last && last->user == user && last->files == files) return last->account;
  Account account = parse_account(files, user);
  if (files.users.size() + files.groups.size() <= kept_bytes_max) {
    last = Lookup{user, std::move(files), account};
  }
  return account;
}

}  // namespace airlock::guest
