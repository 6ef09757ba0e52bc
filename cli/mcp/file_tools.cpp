#include <fmt/core.h>

#include <boost/algorithm/string/replace.hpp>
#include <mutex>

#include "base/crypto.hpp"
#include "cli/client/operations.hpp"
#include "cli/client/sleep_notice.hpp"
#include "cli/mcp/tool.hpp"
#include "cli/mcp/working_folder.hpp"
#include "guest/protocol/file_names.hpp"

namespace airlock::cli::mcp {
namespace {

constexpr std::size_t entries_listed_max = 500;
constexpr std::size_t character_bytes_max = 4;
constexpr std::size_t edited_bytes_max = 1024 * 1024;
constexpr std::int64_t exact_integer_max = std::int64_t{1} << 53;

/// The file or folder that a call names.
struct NamedFile {
  explicit NamedFile(const ToolCall& call)
      : sandbox(call.sandbox()),
        path(whole_path(call, sandbox, call.arguments.at("path"))),
        user(call.user()),
        notice(call.server, sandbox, SleepNotice::Listener{call.report_progress, {}}) {}

  [[nodiscard]] ApiRequest request(const char* verb, Json body) const {
    body["path"] = path;
    body["user"] = user;
    return {"POST", sandbox_path(sandbox) + "/files:" + verb, std::move(body)};
  }

  std::string sandbox;
  std::string path;
  Json user;
  SleepNotice notice;
};

/// How many of the first bytes are whole characters other than NUL.
std::size_t length_of_text(std::string_view bytes) {
  std::size_t length = 0;
  while (length < bytes.size() && bytes[length] != 0) {
    const std::size_t next = protocol::utf8_character_bytes(bytes.substr(length));
    if (next == 0) break;
    length += next;
  }
  return length;
}

Json read_part(const ToolCall& call) {
  const std::size_t wanted = call.arguments.at("max_bytes");
  const std::uint64_t offset = call.arguments.at("offset");
  const NamedFile file(call);
  // A few more tell whether the file goes on, and whether the limit falls within a character.
  std::string bytes = call.client.call_for_bytes(
      file.request("read", {{"offset", offset}, {"length", wanted + character_bytes_max}}));
  const std::size_t available = bytes.size();
  const bool is_text = length_of_text(bytes) >= std::min(wanted, available);
  bytes.resize(std::min(wanted, available));
  if (is_text) bytes.resize(length_of_text(bytes));
  return {{"path", file.path},
          {"content", is_text ? bytes : to_base64(bytes)},
          {"encoding", is_text ? "utf-8" : "base64"},
          {"next_offset", bytes.size() < available ? Json(offset + bytes.size()) : Json()}};
}

Json write_whole(const ToolCall& call) {
  const auto& content = call.arguments.at("content").get_ref<const std::string&>();
  const bool is_encoded = call.argument("encoding") == "base64";
  if (is_encoded && !from_base64(content)) {
    throw Failure(Errc::invalid_request, "content must be padded base64 on one line");
  }
  const NamedFile file(call);
  Json written = call.client.call(file.request(
      "write", {{"data_base64", is_encoded ? content : to_base64(content)}, {"parents", true}}));
  written["path"] = file.path;
  return written;
}

std::string with_crlf(std::string text) {
  boost::replace_all(text, "\r\n", "\n");
  boost::replace_all(text, "\n", "\r\n");
  return text;
}

Json edit_text(const ToolCall& call) {
  std::string before = call.arguments.at("old_text");
  std::string after = call.arguments.at("new_text");
  if (before.empty()) throw Failure(Errc::invalid_request, "old_text must not be empty");
  // An assistant may send several edits of one file at once, and none must undo another.
  static std::mutex editing;
  const std::scoped_lock alone(editing);
  const NamedFile file(call);
  std::string bytes =
      call.client.call_for_bytes(file.request("read", {{"length", edited_bytes_max + 1}}));
  if (bytes.size() > edited_bytes_max)
    throw Failure(Errc::invalid_request, "the file has over 1 MiB; edit it with a command");
  if (bytes.find("\r\n") != std::string::npos && with_crlf(bytes) == bytes) {
    before = with_crlf(before);
    after = with_crlf(after);
  }
  std::size_t count = 0;
  for (std::size_t at = bytes.find(before); at != std::string::npos;
       at = bytes.find(before, at + before.size())) {
    ++count;
  }
  if (count == 0) throw Failure(Errc::not_found, "old_text is not in " + file.path);
  if (count > 1 && call.argument("occurrences") != "all") {
    throw Failure(Errc::invalid_request,
                  fmt::format("old_text is there {} times; give more of its surroundings, or set "
                              "occurrences to all",
                              count));
  }
  if (count * after.size() > 4 * edited_bytes_max)
    throw Failure(Errc::invalid_request, "the edit would add over 4 MiB");
  boost::replace_all(bytes, before, after);
  call.client.call(file.request("write", {{"data_base64", to_base64(bytes)}}));
  return {{"path", file.path}, {"replaced", count}};
}

Json list_folder_entries(const ToolCall& call) {
  const NamedFile folder(call);
  const Json found = call.client.call(folder.request("list", {{"depth", call.argument("depth")}}));
  Json entries = Json::array();
  for (const Json& entry : found.at("entries")) {
    if (entries.size() == entries_listed_max) break;
    Json& shown = entries.emplace_back(Json{{"path", entry.at("path")},
                                            {"type", entry.at("file_type")},
                                            {"size_bytes", entry.at("size_bytes")}});
    if (entry.contains("symlink_target")) shown["symlink_target"] = entry["symlink_target"];
  }
  return {{"path", folder.path},
          {"entries", entries},
          {"truncated", entries.size() < found["entries"].size()}};
}

}  // namespace

std::vector<Tool> file_tools() {
  const Json path =
      text_schema("A path in the sandbox. A relative one starts where run_command runs.");
  Json folder = path;
  folder["default"] = ".";
  const Json encoding{{"type", "string"},
                      {"description", "How content is given: base64 is for a binary file."},
                      {"enum", Json::array({"utf-8", "base64"})},
                      {"default", "utf-8"}};
  return {
      {"read_file",
       "Read a file in a sandbox. Text is returned as it is, and anything else in base64; "
       "`encoding` says which. If next_offset is not null, there is more: call again with that as "
       "the offset.",
       Effect::reads,
       {{"sandbox", sandbox_schema()},
        {"path", path},
        {"offset", integer_schema("The byte to start at.", 0, exact_integer_max, 0)},
        {"max_bytes", integer_schema("The most to read.", character_bytes_max, 1 << 20, 65536)},
        {"user", user_schema()}},
       {"sandbox", "path"},
       read_part},
      {"write_file",
       "Create or replace a file in a sandbox, and any missing folders above it. The file changes "
       "all at once or not at all.",
       Effect::may_destroy,
       {{"sandbox", sandbox_schema()},
        {"path", path},
        {"content", text_schema("All of the file's new content.")},
        {"encoding", encoding},
        {"user", user_schema()}},
       {"sandbox", "path", "content"},
       write_whole},
      {"edit_file",
       "Replace a piece of text in a file of up to 1 MiB. It fails, and changes nothing, unless "
       "old_text is there exactly once. A file with CRLF line ends keeps them.",
       Effect::may_destroy,
       {{"sandbox", sandbox_schema()},
        {"path", path},
        {"old_text", text_schema("The text to replace, with its exact spacing.")},
        {"new_text", text_schema("What takes its place.")},
        {"occurrences",
         {{"type", "string"},
          {"description", "With all, old_text may be there several times."},
          {"enum", Json::array({"one", "all"})},
          {"default", "one"}}},
        {"user", user_schema()}},
       {"sandbox", "path", "old_text", "new_text"},
       edit_text},
      {"list_files",
       "List a folder in a sandbox: the path, type and size of up to 500 entries.",
       Effect::reads,
       {{"sandbox", sandbox_schema()},
        {"path", folder},
        {"depth", integer_schema("How many levels of folders to list.", 1, 32, 1)},
        {"user", user_schema()}},
       {"sandbox"},
       list_folder_entries}};
}

}  // namespace airlock::cli::mcp
