// Bodies that are read as they arrive: forms, gzip and Connect's envelopes. What is read must not
// depend on the pieces in which they come.

#include <cassert>

#include "http/e2b/connect.hpp"
#include "http/e2b/form_reader.hpp"
#include "http/e2b/gzip_body.hpp"
#include "http/transport/wire.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace airlock::fuzzing {
namespace {

/// Returns a description of all that it has read.
using Reading = std::function<Task<std::string>(http::BodyReader)>;

Task<void> keep_result(Task<std::string> task, std::string& result) {
  result = co_await std::move(task);
}

void read_whole_and_in_pieces(const std::string& body, const Reading& read) {
  const auto outcome_of = [&](const std::string& pieces) -> Result<std::string> {
    std::string result;
    try {
      run_task(keep_result(read(read_in_pieces(pieces)), result));
    } catch (const Failure& failure) {
      assert(failure.code() != Errc::internal);
      return failure.error();
    }
    return result;
  };
  Result<std::string> whole = outcome_of(without_marks(body));
  Result<std::string> pieces = outcome_of(body);
  assert((whole.error() == nullptr) == (pieces.error() == nullptr));
  assert(whole.value() == pieces.value());
}

Task<std::string> read_form(std::string content_type, http::BodyReader body) {
  http::e2b::FormReader form(content_type, std::move(body));
  std::string parts;
  while (const std::optional<http::e2b::FormPart> part = co_await form.next_part()) {
    parts += join_pieces({part->name, part->file_name.value_or("")});
    for (std::string bytes; !(bytes = co_await form.next_bytes()).empty();) parts += bytes;
    parts += piece_mark;
  }
  co_return parts;
}

/// The content type's parameters, and the body.
void as_form(const std::string& input) {
  std::string_view rest = input;
  const std::string content_type = "multipart/form-data; " + take_piece(rest);
  read_whole_and_in_pieces(std::string(rest), [&](http::BodyReader body) {
    return read_form(content_type, std::move(body));
  });
}

Task<std::string> read_gzip(http::BodyReader body) {
  const http::BodyReader plain = http::e2b::gunzipped(std::move(body));
  std::string all;
  for (std::string bytes; !(bytes = co_await plain()).empty();) all += bytes;
  co_return all;
}

void as_gzip(const std::string& input) { read_whole_and_in_pieces(input, read_gzip); }

struct RoomyWire final : http::Wire {
  void cut() override {}
  Task<void> lend_to(Executor /*thread*/, Task<void> /*work*/) override { std::abort(); }
  void hold_body(std::size_t /*bytes*/) override {}
  asio::ip::tcp::socket& socket() override { std::abort(); }
  [[nodiscard]] bool takes_chunks() const override { std::abort(); }
  [[nodiscard]] bool is_reusable() const override { std::abort(); }
  std::string take_unread() override { std::abort(); }
  Task<bool> send_ordinary(http::Response /*response*/) override { std::abort(); }
  Task<void> send_last(http::Response /*response*/) override { std::abort(); }
};

Task<std::string> read_envelopes(http::BodyReader body) {
  RoomyWire wire;
  const http::Request request{.read_body = std::move(body), .connection = &wire};
  http::e2b::MessageReader reader(request);
  std::string messages;
  while (const std::optional<Json> message = co_await reader.next()) messages += to_text(*message);
  co_return messages;
}

void as_envelopes(const std::string& input) { read_whole_and_in_pieces(input, read_envelopes); }

}  // namespace

std::vector<Parser> parsers() {
  using namespace std::string_literals;
  return {
      {"form",
       as_form,
       {join_pieces({"a=b; boundary=\"b\"", "--b\r\nContent-Disposition: form-data; name=file;",
                     " filename=\"a\\\"%22.txt\"\r\nContent-Type: a/b\r\n\r\none\r\n-",
                     "-b\r\nContent-Disposition: form-data; name=\"x\"\r\n\r\n\r\n--b--\r\n"})}},
      {"gzip", as_gzip, {"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\x04\x1d\0\x43\xbe\xb7\xe8\x01\0\0\0"s}},
      {"envelopes", as_envelopes, {"\0\0\0\0\x02{}\0\0\x1d\0\0\x09{\"a\":[1]}"s}}};
}

}  // namespace airlock::fuzzing
