#include "cli/commands/sandboxes/copy.hpp"

#include <unistd.h>

#include "cli/client/api_client.hpp"
#include "cli/client/replayable_input.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/client/sleep_notice.hpp"
#include "cli/client/transfer_retries.hpp"
#include "cli/terminal/progress.hpp"
#include "cli/terminal/terminal.hpp"
#include "guest/files/tar.hpp"
#include "guest/protocol/file_names.hpp"

namespace airlock::cli {
namespace {

using Direction = ArchiveTransfer::Direction;
using Kind = std::filesystem::file_type;

constexpr std::string_view standard_stream = "-";

[[noreturn]] void refuse_copy(const std::string& message) {
  throw Failure(Errc::invalid_request, message);
}

/// One end of a copy: a path here, or in a sandbox.
class Side {
 public:
  Side(const std::string& argument, const CopyOptions& options) : options_(options) {
    const std::size_t colon = argument.find(':');
    const bool remote = colon < argument.find('/') && !argument.starts_with('.');
    if (remote) sandbox_ = find_sandbox(argument.substr(0, colon));
    path = remote ? argument.substr(colon + 1) : argument;
    if (remote && path.empty()) path = ".";
    if (path.empty()) refuse_copy("a path may not be empty");
  }

  [[nodiscard]] bool is_remote() const { return !sandbox_.empty(); }
  [[nodiscard]] Kind kind() const { return look().first; }

  void follow_links() {
    constexpr int links_max = 40;
    for (int followed = 0; followed < links_max; ++followed) {
      const auto [found, target] = look();
      if (found != Kind::symlink) return;
      path = Path(path).parent_path() / target;
    }
    refuse_copy("'" + path + "' leads through too many symbolic links");
  }

  [[nodiscard]] OpenTransfer opener(Direction direction, const std::string& at) const {
    return [this, direction,
            place = ArchiveTransfer::Place{sandbox_, at, options_.user, options_.step}] {
      return std::make_unique<ArchiveTransfer>(locate_server(options_.data_dir), direction, place);
    };
  }

  [[nodiscard]] const std::string& sandbox() const { return sandbox_; }

  std::string path;

 private:
  [[nodiscard]] std::string find_sandbox(const std::string& reference) const {
    const Endpoint server = locate_server(options_.data_dir);
    try {
      return resolve_sandbox(server, reference);
    } catch (const Failure& failure) {
      if (failure.code() != Errc::not_found) throw;
      refuse_copy(failure.error().message + "; put ./ before a local name with a colon");
    }
  }

  /// What is at the path, and where it leads if it is a symbolic link.
  [[nodiscard]] std::pair<Kind, Path> look() const {
    if (is_remote()) return look_in_sandbox();
    std::error_code error;
    const Kind found = std::filesystem::symlink_status(path, error).type();
    if (found == Kind::none) refuse_copy("cannot reach '" + path + "': " + error.message());
    return {found, found == Kind::symlink ? std::filesystem::read_symlink(path) : Path()};
  }

  [[nodiscard]] std::pair<Kind, Path> look_in_sandbox() const try {
    Json step = options_.step;
    if (options_.step && options_.step != "now") step = std::stoull(*options_.step);
    const Json entry =
        ApiClient(locate_server(options_.data_dir), nullptr)
            .call(
                {"POST",
                 "/v1/sandboxes/" + sandbox_ + "/files:stat",
                 {{"path", protocol::name_to_text(path)}, {"user", options_.user}, {"step", step}}})
            .at("entry");
    const std::string type = entry.at("file_type");
    if (type == "file") return {Kind::regular, {}};
    if (type != "symlink") return {type == "directory" ? Kind::directory : Kind::unknown, {}};
    return {Kind::symlink,
            protocol::name_from_text(entry.value("symlink_target", "")).value_or("")};
  } catch (const Failure& failure) {
    if (std::ranges::count(failure.error().details, Detail{"resource", "path"}) == 0) throw;
    return {Kind::not_found, {}};
  }

  const CopyOptions& options_;
  std::string sandbox_;
};

/// The folder that a copy goes into, and its name there. "." merges it with the folder.
struct Landing {
  std::string folder;
  std::string name;
};

Landing plan_landing(const std::string& name, Kind source, Side target) {
  // A local link may be one that an earlier download left, and so lead wherever the guest chose.
  const bool is_local_link = !target.is_remote() && target.kind() == Kind::symlink;
  if (is_local_link)
    refuse_copy("'" + target.path + "' is a symbolic link; name what it leads to, or remove it");
  target.follow_links();
  const Kind present = target.kind();
  if (present == Kind::directory) return {target.path, name};
  if (present != Kind::not_found && (source == Kind::directory || present != Kind::regular)) {
    refuse_copy("'" + target.path + "' exists, and cannot be replaced with that");
  }
  if (source != Kind::directory && target.path.ends_with('/')) {
    refuse_copy("there is no folder '" + target.path + "'");
  }
  Path place = target.path;
  if (!place.has_filename()) place = place.parent_path();
  return {place.has_parent_path() ? place.parent_path() : ".", place.filename()};
}

void upload(const Side& target, const std::string& folder,
            const std::function<void(const files::ByteSink&)>& produce) {
  upload_archive(target.opener(Direction::upload, folder), [&](const files::ByteSink& send) {
    Progress progress("Copying");
    produce([&](std::string_view bytes) {
      send(bytes);
      progress.add_bytes(bytes.size());
    });
  });
}

void upload_input(const Side& target) {
  ReplayableInput input;
  upload(target, target.path, [&](const files::ByteSink& sink) { input.send_to(sink); });
}

void download_to_output(const Side& source) {
  if (isatty(STDOUT_FILENO) != 0) refuse_copy("a tar archive is not for a terminal; redirect it");
  ArchiveDownload transfer(source.opener(Direction::download, source.path));
  for (std::string_view bytes; !(bytes = transfer.read()).empty();) {
    if (std::fwrite(bytes.data(), bytes.size(), 1, stdout) != 1 || std::fflush(stdout) != 0) {
      throw_system_failure("write the output");
    }
  }
}

void download(const Side& source, const Landing& landing) {
  ArchiveDownload transfer(source.opener(Direction::download, source.path));
  const auto warn = [](const std::string& name) {
    complain("left out '" + name + "', which is a device or a FIFO");
  };
  Progress progress("Copying");
  const auto read_next = [&] {
    const std::string_view bytes = transfer.read();
    progress.add_bytes(bytes.size());
    return bytes;
  };
  files::unpack(read_next, landing.folder, {files::top_name_of(source.path), landing.name, warn});
}

}  // namespace

void copy_files(const CopyOptions& options) {
  Side source(options.source, options);
  const Side target(options.target, options);
  if (source.is_remote() == target.is_remote()) {
    refuse_copy("exactly one of SRC and DST must be SANDBOX:PATH");
  }
  if (options.step && target.is_remote()) refuse_copy("--at only copies out of a sandbox");
  std::optional<SleepNotice> notice;
  if (!options.step)
    notice.emplace(locate_server(options.data_dir),
                   (source.is_remote() ? source : target).sandbox());
  if (options.source == standard_stream) return upload_input(target);
  const std::string name = files::top_name_of(source.path);
  if (options.follow_link) source.follow_links();
  if (options.target == standard_stream) return download_to_output(source);

  const Kind kind = source.kind();
  if (kind == Kind::not_found) refuse_copy("there is no '" + source.path + "' to copy");
  const Landing landing = plan_landing(name, kind, target);
  if (!target.is_remote()) return download(source, landing);
  upload(target, landing.folder,
         [&](const files::ByteSink& sink) { files::pack(source.path, landing.name, sink); });
}

}  // namespace airlock::cli
