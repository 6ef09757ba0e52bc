// What others answer the server: a guest's web server and tools, etcd, S3 and other nodes. And
// what the server answers the command line.

#include <cassert>

#include "base/crypto.hpp"
#include "base/untrusted_json.hpp"
#include "cli/client/event_stream_reader.hpp"
#include "cluster/blobs/file_parts.hpp"
#include "cluster/clients/aws_documents.hpp"
#include "cluster/clients/etcd_json.hpp"
#include "http/e2b/file_call.hpp"
#include "http/ports/port_headers.hpp"
#include "http/ports/port_redirects.hpp"
#include "replay-tools/audit_relay.hpp"
#include "service/files/file_requests.hpp"
#include "service/files/file_tool_call.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/issuer.hpp"
#include "vmm-adapter/link/disk_requests.hpp"

namespace airlock::fuzzing {
namespace {

constexpr const char* proxy_prefix = "/v1/sandboxes/s/ports/80/proxy";

class ScriptedServer final : public ByteStream {
 public:
  explicit ScriptedServer(std::string answer) : read_(read_in_pieces(std::move(answer))) {}
  Task<std::string> read() override { return read_(); }
  Task<void> write(std::string /*bytes*/) override { co_return; }
  Task<void> finish() override { co_return; }

 private:
  std::function<Task<std::string>()> read_;
};

/// What is passed on can begin no second header or message.
Task<void> read_web_answer(std::string input) {
  ScriptedServer server(std::move(input));
  http::AnswerReader answer(server, false);
  co_await answer.read_head();
  const testing::Issuer issuer;
  const http::Request request{.headers = {{"host", "h"}}};
  for (const char* prefix : {"", proxy_prefix}) {
    const http::PortAddress address{.prefix = prefix, .target = "/a/b"};
    http::Headers headers = answer.headers();
    forwarding_to(issuer.credentials, request, address, 80)
        .revise_response(answer.status(), headers);
    for (const auto& [name, value] : headers) {
      assert((name + value).find_first_of("\r\n") == std::string::npos);
      assert(name != "set-cookie" || !address.is_by_path());
    }
  }
  std::uint64_t bytes = 0;
  for (std::string part; !(part = co_await answer.read_body()).empty();) bytes += part.size();
  assert(bytes <= answer.length().value_or(bytes));
}

void as_web_answer(const std::string& input) { run_task(read_web_answer(input)); }

void as_redirect(const std::string& location) {
  const http::Request request{.headers = {{"host", "h"}}};
  const std::string confined =
      confine_redirect(location, request, {.prefix = proxy_prefix, .target = "/a/b"}, true);
  std::string path = confined.substr(0, confined.find_first_of("?#"));
  std::erase(path, '\t');  // As browsers do.
  if (path.starts_with("http://h/")) path.erase(0, std::strlen("http://h"));
  assert(path.empty() || Path(path).lexically_normal().native().starts_with(proxy_prefix));
}

void as_listing(const std::string& input) {
  for (const FileEntry& entry : records_from<FileEntry>(input)) {
    to_text(http::e2b::describe_entry(entry));
  }
}

class ScriptedGuest final : public Guest {
 public:
  explicit ScriptedGuest(std::string_view answers) : answers_(answers) {}
  std::unique_ptr<ProcessStream> run(const protocol::Run& /*request*/) override { return {}; }
  std::unique_ptr<GuestPipe> open_pipe(std::string_view /*op*/, Json /*fields*/) override {
    return {};
  }
  Task<Json> call(std::string_view /*op*/, Json /*fields*/, std::string /*bytes*/) override {
    co_return parse_untrusted_json(take_piece(answers_));
  }
  void close() override {}
  [[nodiscard]] bool is_open() const override { return true; }
  Task<std::optional<std::string>> closed() override { co_return std::nullopt; }

 private:
  std::string_view answers_;
};

Task<void> read_block_ranges(std::string input) {
  constexpr std::uint64_t disk_pages = 1000;
  ScriptedGuest guest(input);
  const storage::DiskReport report = co_await ask_for_disk_writes(guest, "epoch", disk_pages);
  std::uint64_t end = 0;
  for (const storage::PageRange& range : report.written.value_or(storage::PageRanges())) {
    assert(end <= range.first && range.first < range.end() && range.end() <= disk_pages);
    end = range.end();
  }
}

void as_block_ranges(const std::string& input) { run_task(read_block_ranges(input)); }

void as_etcd_answer(const std::string& input) {
  refusing_exceptions([&] {
    const Json answer = Json::parse(input);
    cluster::etcd::entries_of_events(answer);
    cluster::etcd::outcome_of(answer, 1);
  });
}

void as_s3_answer(const std::string& input) {
  cluster::read_aws_refusal(input);
  cluster::read_s3_listing(input);
}

void as_file_part(const std::string& input) {
  const File file("/file", O_RDWR | O_CREAT);
  cluster::write_file_part(file, input);
  const File copy("/copy", O_RDWR | O_CREAT);
  const cluster::FileIndex index = cluster::index_file(file);
  copy.resize(index.size);
  for (const cluster::FilePart& part : index.parts) {
    cluster::write_file_part(copy, cluster::read_file_part(file, part));
  }
  assert(digest_of_index(cluster::index_file(copy)) == digest_of_index(index));
}

void as_relayed_audit(const std::string& input) {
  replay::AuditAssembly assembly({}, std::string(sha256_bytes, 'k'), {});
  refusing_exceptions([&] { assembly.next(input); });
}

Json server_events_in(std::string_view pieces) {
  Json seen = Json::array();
  cli::EventStreamReader reader(
      [&](const Json& event, const std::string& id) { seen.push_back(Json::array({event, id})); });
  while (!pieces.empty()) reader.take(take_piece(pieces));
  return seen;
}

void as_event_stream(const std::string& input) {
  assert(server_events_in(input) == server_events_in(without_marks(input)));
}

}  // namespace

std::vector<Parser> parsers() {
  const std::string pair = R"({"key":"YWlybG9jay9h","value":"Yg==","mod_revision":"7"})";
  const std::string event = R"({"stream":"s","sequence":1,"sandbox":"s","principal":"p","data":{},)"
                            R"("request_id":"","time":"2030-01-01T00:00:00.000Z","type":"t",)"
                            R"("version":1})";
  return {
      {"web answer",
       as_web_answer,
       {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 302 Found\r\nLocation: ../c\r\nContent-Length: 2\r\n"
        "Set-Cookie: a=b; Domain=c; Path=/\r\n\r\nab",
        join_pieces({"HTTP/1.1 200 OK\r\nTransfer-Enc", "oding: chunked\r\n\r\n2;a=b\r\na",
                     "b\r\n0\r\nTrailer: c\r\n\r\n"})}},
      {"redirect",
       as_redirect,
       {"../c/%2e/d?e#f", "/a\\b", std::string("http://h") + proxy_prefix + "/x/../y"}},
      {"listing",
       as_listing,
       {R"({"own":{"path":"/a/\u0000ff","type":"symlink","size_bytes":1,"mode":511,)"
        R"("modified_ms":5,"symlink_target":"b"},"target":{"path":"/b","type":"directory"},)"
        R"("owner":"ann","group":"0","metadata":{"a":"b"}})"
        "\n"}},
      {"block ranges",
       as_block_ranges,
       {join_pieces({R"({"is_known":true,"ranges":[[1,2],[3,4]],"has_more":true})",
                     R"({"is_known":true,"ranges":[[900,100]]})"})}},
      {"etcd's answer",
       as_etcd_answer,
       {R"({"header":{"revision":"9"},"succeeded":true,"events":[{"type":"DELETE","kv":)" + pair +
        R"(}],"responses":[{},{"response_range":{"kvs":[)" + pair + "]}}]}"}},
      {"S3's answer",
       as_s3_answer,
       {"<?xml version=\"1.0\"?><Error><Code>A&amp;&#66;</Code><Message>c</Message></Error>",
        "<ListBucketResult a=\"b\"><Contents><Key><![CDATA[k]]></Key></Contents><!-- c -->"
        "<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>"
        "</ListBucketResult>"}},
      {"event stream",
       as_event_stream,
       {join_pieces(
           {": alive\n\nid: 1\nevent: a\nda", "ta: {\"type\":\"a\"}\n", "\ndata: 2\n\n"})}},
      {"file part", as_file_part, {std::string("\0\x10\0\0\0\0\0\0page", 12)}},
      {"relayed audit",
       as_relayed_audit,
       {R"({"kind":"chain","fields":{"sandbox":"s"}})"
        "\n"
        R"({"kind":"event","fields":{"link":1,"hash":"00","base64":")" +
        to_base64(event) + "\"}}\n"}}};
}

}  // namespace airlock::fuzzing
