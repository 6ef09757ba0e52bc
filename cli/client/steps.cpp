#include "cli/client/steps.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include "guest/protocol/file_names.hpp"
#include "replay-tools/summary.hpp"

namespace airlock::cli {
namespace {

std::string summary_of_cause(const Json& cause) {
  const std::string type = cause.at("type");
  if (type == "start") return "(started)";
  if (type == "code_cell") return "(code cell)";
  if (type == "interval") return "(periodic snapshot)";
  if (type == "rewind") return "(before a rewind)";
  if (type == "diff") return "(for a diff)";
  if (type == "files") return "(changed " + cause.value("path", "files") + ')';
  const std::vector<std::string> argv = cause.value("command", std::vector<std::string>());
  return argv.empty() ? "(command)" : replay::command_line(argv);
}

/// Quoted as git does it, if the name has more than plain characters.
std::string name_in_patch(const char* side, const Json& path) {
  const std::string name = side + protocol::name_from_text(path.get<std::string>()).value_or("");
  std::string escaped;
  for (const unsigned char byte : name) {
    const bool is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
    escaped += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("\\{:03o}", byte);
  }
  return escaped == name && name.find(' ') == std::string::npos ? name : '"' + escaped + '"';
}

}  // namespace

std::string summary_of_step(const Json& step) {
  const Json& causes = step.at("causes");
  const std::uint64_t others = causes.size() - 1 + step.at("earlier_causes").get<std::uint64_t>();
  return summary_of_cause(causes.back()) +
         (others > 0 ? fmt::format(" (and {} more)", others) : "");
}

std::vector<std::string> summaries_of_causes(const Json& step) {
  std::vector<std::string> lines;
  if (const Json& earlier = step.at("earlier_causes"); earlier != 0)
    lines.push_back("(" + earlier.dump() + " earlier ones; see `airlock replay`)");
  std::ranges::transform(step.at("causes"), std::back_inserter(lines), summary_of_cause);
  return lines;
}

Json exit_code_of_step(const Json& step) {
  return step.at("causes").back().value("exit_code", Json());
}

Json diff_of_steps(ApiClient& client, const std::string& sandbox, const DiffRequest& asked) {
  const std::unique_ptr<char, void (*)(void*)> path(
      curl_easy_escape(nullptr, asked.path.c_str(), 0), curl_free);
  std::string target = fmt::format("{}/diff?from={}&path={}&names_only={}", sandbox_path(sandbox),
                                   asked.from, path.get(), asked.names_only);
  if (asked.to) target += fmt::format("&to={}", *asked.to);
  return client.call({"GET", target}).at("files");
}

std::string patch_of_file(const Json& file) {
  const Json& before = file.at("before");
  const Json& after = file.at("after");
  const auto mode = [](const Json& version) {
    return fmt::format("{:06o}\n", version.at("mode").get<unsigned>());
  };
  const auto owner = [](const Json& version) {
    return version.at("owner_uid").dump() + ':' + version.at("owner_gid").dump() + '\n';
  };
  std::string old_name = name_in_patch("a", file.at("path"));
  std::string new_name = name_in_patch("b", file.at("path"));
  std::string patch = fmt::format("diff --git {} {}\n", old_name, new_name);
  std::string remarks;
  if (before.is_null()) {
    patch += "new file mode " + mode(after);
    old_name = "/dev/null";
  } else if (after.is_null()) {
    patch += "deleted file mode " + mode(before);
    new_name = "/dev/null";
  } else {
    if (mode(before) != mode(after))
      patch += "old mode " + mode(before) + "new mode " + mode(after);
    if (owner(before) != owner(after))
      remarks = "old owner " + owner(before) + "new owner " + owner(after);
  }
  // Git takes a header with no second line for a part of the next, and a file that it is not told
  // of in these very words for an empty one.
  const Json& omitted = file.at("omitted");
  if (!omitted.is_null() || !remarks.empty()) patch += "index unknown\n";
  if (!omitted.is_null()) {
    patch += fmt::format("{} {} and {} differ\n", omitted == "binary" ? "Binary files" : "Files",
                         old_name, new_name);
  } else if (!file.at("hunks").get<std::string>().empty()) {
    patch +=
        fmt::format("--- {}\n+++ {}\n{}", old_name, new_name, file["hunks"].get<std::string>());
  }
  return patch + remarks;
}

}  // namespace airlock::cli
