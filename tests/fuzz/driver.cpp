// libFuzzer's entry points. Some parsers write wherever their input says, and others might by a
// fault. So a target has no network and no privilege on the host, and while it reads an input, its
// root is an empty temporary folder. libFuzzer leaves the input that it dies of in that folder.

#include <fmt/core.h>
#include <sanitizer/common_interface_defs.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "tests/fuzz/fuzzer.hpp"

namespace airlock::fuzzing {
namespace {

// An archive of a few bytes can describe a sparse file of any size.
constexpr rlim_t file_bytes_max = 8 * 1024 * 1024;

void require_success(bool has_succeeded, const char* action) {
  if (has_succeeded) return;
  std::perror(action);
  std::_Exit(1);
}

/// The user namespace lets anybody call chroot().
void enter_namespaces() {
  const std::array<std::pair<const char*, std::string>, 3> settings{
      {{"/proc/self/setgroups", "deny"},
       {"/proc/self/uid_map", fmt::format("0 {} 1", geteuid())},
       {"/proc/self/gid_map", fmt::format("0 {} 1", getegid())}}};
  require_success(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0, "make a user namespace");
  for (const auto& [path, text] : settings) {
    const File file(path, O_WRONLY);
    require_success(write(file.descriptor(), text.data(), text.size()) > 0, path);
  }
}

class Driver {
 public:
  Driver() {
    const rlimit limit{file_bytes_max, file_bytes_max};
    require_success(std::signal(SIGXFSZ, SIG_IGN) != SIG_ERR, "ignore a signal");
    require_success(setrlimit(RLIMIT_FSIZE, &limit) == 0, "limit the size of files");
    create_directory(folder_ / "root");
    // The sanitizers could not start their symbolizer from within that root.
    std::array<char, 256> name{};
    __sanitizer_symbolize_pc(__builtin_return_address(0), "%f", name.data(), name.size());
  }
  Driver(const Driver&) = delete;
  ~Driver() {
    std::error_code ignored;
    remove_all(folder_, ignored);
  }

  /// Returns the refusal, if there is one.
  std::optional<std::string> read(std::size_t choice, const std::string& input) const {
    require_success(chroot((folder_ / "root").c_str()) == 0 && chdir("/") == 0, "enter the root");
    std::optional<std::string> refusal;
    try {
      parsers_[choice % parsers_.size()].read(input);
    } catch (const Failure& failure) {
      refusal = failure.what();
    }
    for (const std::string& name : list_folder("/")) remove_all(Path("/") / name);
    require_success(fchdir(host_root_.descriptor()) == 0 && chroot(".") == 0 &&
                        fchdir(working_folder_.descriptor()) == 0,
                    "leave the root");
    return refusal;
  }

  /// Returns their files, with commas between, and names those that are refused.
  [[nodiscard]] std::string write_samples() const {
    std::string files;
    for (std::size_t choice = 0; choice < parsers_.size(); ++choice) {
      for (const std::string& sample : parsers_[choice].samples) {
        if (const std::optional<std::string> refusal = read(choice, sample)) {
          fmt::print(stderr, "A sample of {} is refused: {}\n", parsers_[choice].name, *refusal);
        }
        const Path file = folder_ / fmt::format("sample-{}", files.size());
        put_file(file, static_cast<char>(choice) + sample);
        files.append(files.empty() ? "" : ",").append(file.native());
      }
    }
    return files;
  }

 private:
  // In memory, since the parsers sync what they write.
  static Path make_own_folder() {
    const char* parent = std::getenv("TMPDIR");
    std::string name = Path(parent == nullptr ? "/dev/shm" : parent) / "airlock-fuzz-XXXXXX";
    require_success(mkdtemp(name.data()) != nullptr, "make a temporary folder");
    return absolute(Path(name));
  }

  Path folder_ = make_own_folder();
  File host_root_{"/", O_PATH};
  File working_folder_{".", O_PATH};
  std::vector<Parser> parsers_ = parsers();
};

const Driver& driver() {
  static const Driver only;
  return only;
}

}  // namespace
}  // namespace airlock::fuzzing

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  airlock::fuzzing::enter_namespaces();
  static std::string samples = "-seed_inputs=" + airlock::fuzzing::driver().write_samples();
  static std::vector<char*> longer(*arguments, *arguments + *count);
  static std::string keep_ignoring = "-handle_xfsz=0";
  longer.insert(longer.end(), {samples.data(), keep_ignoring.data(), nullptr});
  *arguments = longer.data();
  *count += 2;
  return 0;
}

// An exception that is no Failure ends the process, as a finding.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size > 0) airlock::fuzzing::driver().read(data[0], std::string(data + 1, data + size));
  return 0;
}
