#include "guest/files/draft_name.hpp"

#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <system_error>
#include <tuple>
#include <vector>

#include "guest/files/uninterrupted.hpp"

namespace airlock::files {
namespace {

std::vector<const char*> draft_paths;

void remove_drafts_and_end(int signal) {
  for (const char* path : draft_paths) unlink(path);
  std::ignore = std::signal(signal, SIG_DFL);
  kill(getpid(), signal);
}

}  // namespace

DraftName::DraftName(const std::string& target, bool sets_owner) {
  std::uint64_t random = 0;
  if (getrandom(&random, sizeof random, 0) < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make up a name");
  }
  struct stat status{};
  path_ = target.substr(0, target.rfind('/') + 1);
  path_ += lstat(target.c_str(), &status) == 0 ? replacing_draft_prefix : new_draft_prefix;
  if (sets_owner) path_ += owned_draft_mark;
  path_ += std::to_string(random);

  const Uninterrupted guard;
  draft_paths.push_back(path_.c_str());
  for (const int signal : ending_signals) {
    if (std::signal(signal, remove_drafts_and_end) == SIG_IGN) {
      std::ignore = std::signal(signal, SIG_IGN);
    }
  }
}

DraftName::~DraftName() {
  const Uninterrupted guard;
  unlink(path_.c_str());
  std::erase(draft_paths, path_.c_str());
}

}  // namespace airlock::files
