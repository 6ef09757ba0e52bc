// What is read back from the data directory, backups, audit exports, /proc and a guest's console.
// Most formats have checksums, which are filled in here so that the search gets past them.

#include <fmt/core.h>

#include <boost/algorithm/string/replace.hpp>
#include <cassert>
#include <sstream>

#include "cli/commands/backup/restore.hpp"
#include "events/log/json_file.hpp"
#include "events/log/output_reader.hpp"
#include "events/log/output_segment.hpp"
#include "replay-tools/audit_format.hpp"
#include "replay-tools/audit_verifier.hpp"
#include "replay-tools/summary.hpp"
#include "replay-tools/text.hpp"
#include "service/templates/build_log.hpp"
#include "storage/flat_file.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "vmm-adapter/host.hpp"
#include "vmm-adapter/last_words.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/whole_image.hpp"

namespace airlock::fuzzing {
namespace {

using storage::page_bytes;

void as_output_segment(const std::string& input) {
  std::string rewritten;
  std::string_view rest =
      std::string_view(input).substr(std::min(input.size(), segment::header_bytes));
  const std::string_view records = rest;
  while (const std::optional<segment::Record> chunk = segment::take_record(rest)) {
    segment::append_record(rewritten, *chunk, chunk->at);
  }
  assert(records.starts_with(rewritten));
  put_file(segment::path_of("/output", 0), input);
  OutputReader reader("/output", 1);
  reader.read(4);
  assert(reader.offset() > 1);
}

std::string some_segment() {
  std::string bytes = segment::encode_header({0, std::string(sha256_bytes, 's')});
  segment::append_record(bytes, {.bytes = "ab"}, {});
  segment::append_record(bytes, {.bytes = "cd"}, {});
  return bytes;
}

void as_event(const std::string& input) {
  const Record record = Record::from_stored(1, std::string(sha256_bytes, 'h') + input);
  refusing_exceptions([&] {
    std::ignore = record.has_true_text();
    const std::string summary = replay::summarize(record.event());
    assert(replay::printable(summary) == summary);
  });
}

std::string stored_event(std::string_view type, std::string_view data, std::string_view more = "") {
  return fmt::format(R"({{"data":{},"link":1,"principal":"p","request_id":"","sandbox":"s",{})"
                     R"("sequence":1,"stream":"s","time":"2030-01-01T00:00:00.000Z","type":"{}",)"
                     R"("version":1}})",
                     data, more, type);
}

std::vector<std::string> some_events() {
  std::vector<std::string> events{
      stored_event("session.created", R"({"command":{}})", R"("text_sha256":"00",)") + '\n' +
      R"({"argv":["echo","it's"],"cwd":"/","salt":"00"})"};
  for (const std::string_view type : replay::event_types()) {
    events.push_back(stored_event(type, R"({"other":0})"));
  }
  return events;
}

void as_json_file(const std::string& input) {
  put_file(Path("/") / machine_file::manifest, input);
  read_json_file(Path("/") / machine_file::manifest, 1, [](const Json& /*object*/) {});
  read_manifest("/");
}

/// Pack 1, with a leaf and a page.
std::string pack_with(std::string leaf) {
  leaf.resize(page_bytes);
  const std::string page(page_bytes, 'p');
  const std::array sums{storage::checksum_of(leaf) ^ 1, storage::checksum_of(page) ^ 1};
  return leaf.append(page).append(storage::bytes_of<std::uint64_t>(sums));
}

/// The record after its checksum, and a leaf.
void as_image(const std::string& input) {
  std::string_view rest = input;
  const std::string fields = take_piece(rest);
  put_file("/image", fmt::format(R"({{"checksum":{}{})", storage::checksum_of(fields), fields));
  put_file("/" + storage::pack_name(1), pack_with(std::string(rest)));
  refusing_exceptions([] {
    const storage::PageTable table = storage::read_record("/image").value().memory;
    check_pages("/", table, {{0, std::min(table.pages, 3 * storage::leaf_pages)}});
  });
}

/// What replaces the pack's end. A page is read as it was written, or not at all.
void as_damaged_pack(const std::string& input) {
  const std::string sound = pack_with("leaf");
  std::string_view rest = input;
  const std::size_t cut = take_piece(rest).size();
  put_file("/" + storage::pack_name(1),
           sound.substr(0, sound.size() - std::min(cut, sound.size())).append(rest));
  storage::PackReader packs("/");
  for (const std::uint64_t slot : {0, 1}) {
    assert(packs.read(storage::page_id(1, slot)) == sound.substr(slot * page_bytes, page_bytes));
  }
}

/// The changed pages of an image that 0.1.0 wrote.
void as_changed_runs(const std::string& input) {
  put_file("/state", "state");
  put_file("/memory", std::string(2 * page_bytes, 'm'));
  put_file("/changes", input);
  put_file("/image.json",
           fmt::format(R"({{"flat":true,"has_changes":true,"state_checksum":{},)"
                       R"("memory_checksum":{},"changes_checksum":{}}})",
                       checksum_of_sparse_file("/state"), checksum_of_sparse_file("/memory"),
                       checksum_of_sparse_file("/changes")));
  assert(import_whole_image("/").memory.pages == 2);
}

void as_build_log(const std::string& input) {
  put_file("/log", "one\ntwo\n");
  put_file("/log.lines", input);
  BuildLog::read_lines("/log", 0, 100);
}

/// In a manifest, `$` stands for the digest of the backup's one block.
void as_backup(const std::string& input) {
  const std::string digest = to_hex(sha256("block"));
  put_file(Path("/backup/blocks") / digest.substr(0, 2) / digest, "block");
  put_file("/backup/files/whole", "a block");
  const std::string lines = boost::replace_all_copy(input, "$", digest);
  put_file("/backup/manifest.jsonl",
           fmt::format("{}{{\"manifest_sha256\":\"{}\"}}\n", lines, to_hex(sha256(lines))));
  make_folder("/data");
  auto size = attempt([] { return cli::read_backup("/backup", "/data", cli::StopSignal()); });
  assert(list_folder("/").size() == 2 && list_folder("/backup").size() == 3);
  size.value();
}

const std::string& signed_export() {
  static const std::string text = [] {
    const auto encoder = replay::make_signing_encoder(replay::audit_key_from("secret"));
    const std::string before(sha256_bytes, 0);
    const std::string bytes = stored_event("t", "{}");
    const Record record{.hash = sha256(before + bytes), .bytes = bytes};
    std::string lines = encoder->line(
        "header", Json::parse(R"({"format":"airlock-audit","version":1,"exported_at":"now",)"
                              R"("scope":{"node":"n"}})"));
    lines += encoder->line("chain",
                           Json::parse(R"({"sandbox":"s","first_link":1,"last_link":1,"links":1,)"
                                       R"("previous_hash":")" +
                                       to_hex(before) + "\"}"));
    lines += encoder->event(record, record.event(), 1);
    return lines + encoder->manifest(Json::parse(R"({"chains":1,"events":1})"));
  }();
  return text;
}

/// Each line is linked to the one before, as a forger would, who still cannot sign.
void as_audit_export(const std::string& input) {
  constexpr std::string_view link = R"("previous_line":")";
  std::string forged;
  std::string before(sha256_bytes, 0);
  for (std::string_view rest = input; !rest.empty();) {
    std::string line = take_piece(rest, '\n');
    if (const std::size_t found = line.find(link); found != std::string::npos) {
      line.replace(found + link.size(), 2 * sha256_bytes, to_hex(before));
    }
    before = sha256(line);
    forged.append(line) += '\n';
  }
  std::istringstream stream(forged);
  const replay::AuditReport report = replay::verify_audit(stream);
  assert(forged == signed_export() ||
         signed_export().find(to_hex(report.public_key)) == std::string::npos);
}

void as_system_text(const std::string& input) {
  cpu_can_virtualize(input);
  storage::pack_named(input);
  for (const char character : reason_from_console(input).message) {
    assert(character >= ' ' && character <= '~');
  }
}

std::string bytes_of_numbers(const std::vector<std::uint64_t>& numbers) {
  return std::string(storage::bytes_of<std::uint64_t>(numbers));
}

}  // namespace

std::vector<Parser> parsers() {
  return {
      {"output segment", as_output_segment, {some_segment()}},
      {"event", as_event, some_events()},
      {"JSON file", as_json_file, {R"({"version":1,"size":{"vcpu":1},"platform":{"vmm":"a"}})"}},
      {"image",
       as_image,
       {join_pieces({R"(,"version":3,"hot_pages":[[0,1]],"memory":{"pages":600,)"
                     R"("leaves":[[0,65536]],"pointers":[[1,3]]}})"}) +
        bytes_of_numbers({65537, 0, 65536, 65537})}},
      {"damaged pack",
       as_damaged_pack,
       {join_pieces({"12345678"}) + pack_with("leaf").substr(8200)}},
      {"changed runs",
       as_changed_runs,
       {bytes_of_numbers({page_bytes, page_bytes}) + std::string(page_bytes, 'c')}},
      {"build log", as_build_log, {bytes_of_numbers({0, 5, 3, 4, 6, 3})}},
      {"backup",
       as_backup,
       {R"({"format":"airlock-backup","version":2,"created_at":"2030-01-01T00:00:00.000Z"}
{"path":"airlock.json","mode":384,"size":5}
{"offset":0,"sha256":"$"}
{"path":"a/b","size":5}
{"offset":0,"sha256":"$","within":{"path":"whole","offset":2}}
{"path":"c","same_as":"a/b"}
)"}},
      {"audit export", as_audit_export, {signed_export()}},
      {"system text", as_system_text, {"flags\t: fpu vmx\n", "Kernel panic - not syncing: a\r\n"}}};
}

}  // namespace airlock::fuzzing
