#include "cli/mcp/working_folder.hpp"

#include <mutex>

#include "base/crypto.hpp"
#include "cli/client/remote_command.hpp"
#include "cli/mcp/sleep_limit.hpp"

namespace airlock::cli::mcp {
namespace {

constexpr std::size_t folder_bytes_max = 4096;
constexpr std::size_t folders_remembered_max = 1024;

// Only the guest knows: it is the image's WORKDIR if that exists, and else the account's home.
std::string ask_for_folder(const ToolCall& call, const std::string& sandbox) {
  const Json request{{"command", Json::array({"/bin/sh", "-c", "pwd"})},
                     {"user", call.user()},
                     {"timeout", "60s"}};
  RemoteCommand command(call.server, call.cancellation, sandbox, request,
                        RemoteCommand::Input::closed);
  std::string folder;
  const auto take = [&](const Json& event) {
    if (event.at("type") != "stdout" || folder.size() > folder_bytes_max) return;
    folder += from_base64(event.at("data_base64").get_ref<const std::string&>()).value();
  };
  const SleepLimit limit(call, sandbox, std::chrono::seconds(0));
  Json ending;
  try {
    ending = command.follow(take);
  } catch (const Stopped&) {
    if (!limit.is_exceeded()) throw;
    throw Failure(Errc::conflict, "the sandbox is asleep; wake it first, with wake_sandbox");
  }
  if (ending.at("exit_code") != 0 || !folder.starts_with('/') || !folder.ends_with('\n')) {
    throw Failure(Errc::operation_failed,
                  "the sandbox's working folder is not known; give a path that starts with /");
  }
  folder.pop_back();
  return folder;
}

std::string folder_of_commands(const ToolCall& call, const std::string& sandbox) {
  static std::mutex mutex;
  static std::map<std::string, std::string> known;
  const std::string key = sandbox + to_text(call.user());
  {
    const std::scoped_lock lock(mutex);
    if (const auto found = known.find(key); found != known.end()) return found->second;
  }
  std::string folder = ask_for_folder(call, sandbox);
  const std::scoped_lock lock(mutex);
  if (known.size() == folders_remembered_max) known.clear();
  known.emplace(key, folder);
  return folder;
}

}  // namespace

std::string whole_path(const ToolCall& call, const std::string& sandbox, const std::string& path) {
  if (path.empty() || path.starts_with('/')) return path;
  const Path below = Path(call.defaults.cwd.value_or("")) / path;
  Path whole = below.is_absolute() ? "/" : folder_of_commands(call, sandbox);
  // A `..` stays, since what it follows may be a link.
  for (const Path& part : below.relative_path()) {
    if (part != ".") whole /= part;
  }
  return whole;
}

}  // namespace airlock::cli::mcp
