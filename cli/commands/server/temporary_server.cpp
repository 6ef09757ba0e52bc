#include "cli/commands/server/temporary_server.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands/commands.hpp"
#include "images/stock/image_cache.hpp"

namespace airlock::cli {
namespace {

constexpr std::string_view temporary_prefix = "airlock-run-";

// Beside the cache, images are linked rather than copied, and no guest's disk ends up in RAM.
Path temporary_parent() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != 0 ? Path(chosen) : default_cache_folder().concat("-run");
}

dev_t device_of(const Path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw_system_failure("examine " + path.string());
  return status.st_dev;
}

// Removes the directories that killed commands have left behind.
void remove_abandoned(const Path& parent) {
  for (const std::string& name : list_folder(parent)) {
    if (!name.starts_with(temporary_prefix)) continue;
    const DataDirectory data(parent / name);
    std::error_code someone_elses;
    if (exists(data.addresses(), someone_elses) && !data.is_claimed()) {
      remove_all(parent / name, someone_elses);
    }
  }
}

}  // namespace

TemporaryServer::Folder::Folder(const Path& beside) {
  Path parent = temporary_parent();
  make_folder(parent);
  if (access(beside.c_str(), W_OK) == 0 && device_of(beside) != device_of(parent)) parent = beside;
  remove_abandoned(parent);
  std::string name = parent / std::string(temporary_prefix).append("XXXXXX");
  if (mkdtemp(name.data()) == nullptr) throw_system_failure("make a folder in " + parent.string());
  path = name;
}

TemporaryServer::Folder::~Folder() {
  std::error_code left_for_the_next_run;
  remove_all(path, left_for_the_next_run);
}

TemporaryServer::TemporaryServer(const VmmSettings& host, const EgressSettings& egress,
                                 const Path& beside)
    : folder_(beside),
      server_({.data_dir = folder_.path,
               .listen = "127.0.0.1:0",
               .data_listen = "127.0.0.1:0",
               .logged_requests = "none",
               .host = host,
               .egress = egress,
               .warm = 0,
               .on_exit = "keep",
               .min_free_disk_mib = 0},
              ServerRole::temporary),
      thread_([this] {
        try {
          server_.run();
        } catch (const std::exception& exception) {
          complain(exception.what());
          std::_Exit(run_failed_status);
        }
      }) {}

// NOLINTNEXTLINE(bugprone-exception-escape): posting throws only when memory has run out.
TemporaryServer::~TemporaryServer() { server_.stop(); }

}  // namespace airlock::cli
