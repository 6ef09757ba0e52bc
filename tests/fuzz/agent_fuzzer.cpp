// What the agent reads: the host's requests, tools' input, and files that a guest's user can write.
// It starts no process, so a request is taken only as far as that.

#include <sys/mman.h>

#include <cassert>

#include "guest/agent/identity.hpp"
#include "guest/agent/invocation.hpp"
#include "guest/agent/link.hpp"
#include "guest/agent/record/mask.hpp"
#include "guest/agent/refusal.hpp"
#include "guest/agent/tools/change_journal.hpp"
#include "guest/agent/tools/change_tracker.hpp"
#include "guest/agent/tools/file_access.hpp"
#include "guest/protocol/calls.hpp"
#include "guest/protocol/file_names.hpp"
#include "guest/protocol/image_settings.hpp"
#include "guest/protocol/interaction.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace airlock::fuzzing {
namespace {

using Json = nlohmann::json;

constexpr const char* some_users = "root:x:0:0::/root:/bin/sh\nann:x:1000:1000::/home/ann:\n";
constexpr const char* some_groups = "root:x:0:\nstaff:x:50:ann,bob\n";

template <class... Requests>
void decode_by_op(const Json& request) {
  const auto op = request.at("op").get<std::string>();
  ((op == Requests::op ? void(request.get<Requests>()) : void()), ...);
}

/// Sends each request back as a refusal, which is the answer that can quote the most.
class EchoingHost final : public guest::Transport, public guest::Link::Listener {
 public:
  explicit EchoingHost(std::string bytes) : unsent_(std::move(bytes)) {}

  std::size_t receive(std::span<char> space) override {
    const std::size_t count = unsent_.copy(space.data(), space.size());
    unsent_.erase(0, count);
    return count;
  }
  std::size_t send(std::string_view bytes) override {
    answers.feed(bytes);
    return bytes.size();
  }
  void on_opening() override {}
  void on_frame(const protocol::Frame& frame) override {
    try {
      const Json request = Json::parse(frame.payload.substr(0, frame.payload.find('\n')));
      decode_by_op<protocol::Hello, protocol::SetClock, protocol::DiskWrites, protocol::FreeBlocks,
                   protocol::ThawDisk, protocol::Input, protocol::InputLength, protocol::Signal,
                   protocol::Resize, protocol::Forget, protocol::Connect, protocol::EndCall>(
          request);
      std::ignore = request.get<protocol::Call>();
      const auto run = request.get<protocol::Run>();
      if (!run.argv.empty()) assert(!guest::resolve_invocation(run).program_paths.empty());
      throw guest::Refused("invalid", frame.payload);
    } catch (const std::exception& error) {
      link.refuse(frame.stream, guest::refusal_for(error));
    }
  }

  static inline const std::string marker = std::string(protocol::marker_bytes, 'a');
  guest::Link link{*this};
  protocol::HostDecoder answers{marker};

 private:
  std::string unsent_;
};

void as_request(const std::string& input) {
  put_file("/etc/passwd", some_users);
  EchoingHost host(protocol::encode_opening(EchoingHost::marker) +
                   protocol::encode_to_agent({protocol::FrameType::request, 1, input}));
  while (host.link.receive(host)) host.link.flush();
  const std::optional<protocol::Frame> answer = host.answers.next();
  assert(answer && Json::parse(answer->payload).contains("error"));
}

void as_settings_files(const std::string& input) {
  std::string_view rest = input;
  const protocol::Run run{.argv = {"true"}, .user = take_piece(rest)};
  for (const char* path : {"/etc/passwd", "/etc/group", protocol::image_settings_path}) {
    put_file(path, take_piece(rest));
  }
  try {
    assert(!guest::resolve_invocation(run).account.groups.empty());
  } catch (const guest::Refused& refusal) {
    assert(run.user != "root");
    throw Failure(Errc::invalid_request, refusal.what());
  }
}

/// Only those that start no process, signal none and wait for nothing.
guest::ToolFunction tool_named(const std::string& name) {
  static const guest::ToolTable tools = [] {
    guest::ToolTable all = guest::file_tools();
    all.merge(guest::root_file_tools());
    all.merge(guest::image_tools());
    guest::ToolTable chosen;
    for (const char* one : {"stat", "list", "read", "read_tar", "write", "write_tar", "mkdir",
                            "remove", "rename", "root_list", "root_write", "root_mkdir",
                            "root_rename", "make_owned_folder", "place_files"}) {
      chosen[one] = all.at(one);
    }
    return chosen;
  }();
  return tools.at(name);
}

void as_tool(const std::string& input) {
  put_file("/etc/passwd", some_users);
  put_file("/etc/group", some_groups);
  put_file("/root/a/b", "content");
  refusing_exceptions([&] {
    std::string_view rest = input;
    const Json request = Json::parse(take_piece(rest));
    const std::string name = request.at("tool");
    const bool takes_tar = name == "write_tar" || name == "place_files";
    const Descriptor pipe(memfd_create("pipe", 0));
    guest::write_all(pipe.get(), takes_tar ? tar_from(rest) : std::string(rest));
    lseek(pipe.get(), 0, SEEK_SET);
    const guest::Account root{.name = "root", .home = "/root"};
    tool_named(name)({.request = request,
                      .account = root,
                      .pipe = pipe.get(),
                      .disk = -1,
                      .announce = [](const Json& /*notice*/) {},
                      .on_behalf = name.starts_with("root_")});
  });
}

void as_file_name(const std::string& input) {
  const std::string text = Json::parse(Json(protocol::name_to_text(input)).dump());
  const bool has_nul = input.find('\0') != std::string::npos;
  assert(protocol::name_from_text(text) == (has_nul ? std::nullopt : std::optional(input)));
  assert(protocol::name_from_text(input).value_or("").find('\0') == std::string::npos);
}

void as_journal_query(const std::string& input) {
  guest::ChangeJournal journal;
  journal.record("/a", "b", "created");
  refusing_exceptions([&] { assert(journal.report(Json::parse(input)).ends_with('\n')); });
}

// The path is short, since the time to match grows quickly with its depth.
void as_glob(const std::string& glob) { guest::glob_matches(glob, "a/b/a/b/c.d"); }

void as_hosts_file(const std::string& text) {
  assert(guest::with_host_line(text, "name").find("127.0.1.1\tname ") != std::string::npos);
}

void as_kernel_text(const std::string& input) { guest::number_after("MemFree:", input); }

void as_masked_text(const std::string& input) {
  std::string_view text = input;
  const std::string value(take_piece(text));
  guest::Mask mask;
  guest::Mask::ShortValues short_values;
  mask.add("", value, short_values);
  const bool is_distinct = value.size() >= 8 && value.find_first_of("${}") == std::string::npos;
  assert(!is_distinct || mask.apply(text, short_values).find(value) == std::string::npos);
  assert(mask.settled_bytes(text) <= text.size());
}

std::vector<std::string> tool_samples() {
  const std::string tar = tar_entry("5", "d") + tar_entry("0", "d/f", "text") +
                          tar_entry("2", "s", "", "d") + tar_entry("1", "h", "", "d/f");
  const auto call = [](const char* request, const std::string& bytes = "") {
    return join_pieces({request}) + bytes;
  };
  return {
      call(R"({"tool":"stat","path":"./a/../a/b"})"),
      call(R"({"tool":"list","path":"/","depth":3})"),
      call(R"({"tool":"root_list","path":"~/a","depth":1})"),
      call(R"({"tool":"read","path":"a/b","offset":1,"length":4,"from_end":false})"),
      call(R"({"tool":"read_tar","path":"a"})"),
      call(R"({"tool":"write","parents":true,"once":"1","files":[{"path":"n/\u0000ff","size":2},)"
           R"({"path":"a/b","append":true}]})",
           "abcd"),
      call(R"({"tool":"write_tar","path":"t","parents":true})", tar),
      call(R"({"tool":"mkdir","path":"x/y","parents":true})"),
      call(R"({"tool":"remove","path":"a","recursive":true})"),
      call(R"({"tool":"root_rename","path":"a/b","new_path":"c/d"})"),
      call(R"({"tool":"root_write","metadata":{}})",
           "{\"path\":\"f\"}\n{\"size\":2}\nab{\"path\":\"g/h\",\"size\":1}\nc"),
      call(R"({"tool":"place_files","destination":"/p","is_one_file":false,"mode":420,)"
           R"("owner":"root:0","home_of":"ann"})",
           tar)};
}

}  // namespace

std::vector<Parser> parsers() {
  return {
      {"request",
       as_request,
       {R"({"op":"run","process":"p","argv":["ls","-l"],"env":{"PATH":"/a::b"},"user":"ann:5"})",
        R"({"op":"run","process":"p","argv":["a"],"cwd":"~/x","as_envd":true,"timeout_ms":5})",
        "{\"op\":\"tool\",\"call\":\"c\",\"input_offset\":1}\nbytes",
        R"({"op":"hello","oldest":1,"newest":1e99,"host_name":"a"})",
        R"({"op":"signal","process":"p","serial":1,"signal":9})",
        R"({"op":"resize","process":"p","columns":80,"rows":24})"}},
      {"settings files",
       as_settings_files,
       {join_pieces({"ann", some_users, some_groups, R"({"env":{"A":"b"},"workdir":"/etc"})"}),
        join_pieces({"1000:staff", some_users, some_groups})}},
      {"tool", as_tool, tool_samples()},
      {"file name", as_file_name, {"é日😀\xff"}},
      {"journal query",
       as_journal_query,
       {R"({"cursor":"1-1","since_ms":5})", R"({"window_ms":1000})"}},
      {"glob", as_glob, {"./a/**/b/**/*.[c-d]", "**/b/**"}},
      {"hosts file", as_hosts_file, {"::1 localhost\n127.0.1.1\told # set by airlock\n# a"}},
      {"kernel text", as_kernel_text, {"MemTotal: 9 kB\nMemFree:  7 kB\n"}},
      {"masked text", as_masked_text, {join_pieces({"secret word", "a secret wordsecret wo"})}}};
}

}  // namespace airlock::fuzzing
