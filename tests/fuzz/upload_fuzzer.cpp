// Bodies that are read as they arrive, in pieces of any size: forms, with or without gzip.

#include <fuzzer/FuzzedDataProvider.h>

#include <boost/asio/io_context.hpp>
#include <cassert>

#include "http/e2b/form_reader.hpp"
#include "http/e2b/gzip_body.hpp"

namespace airlock::fuzzing {
namespace {

Task<std::string> next_piece(FuzzedDataProvider& input) {
  co_return input.ConsumeRandomLengthString();
}

Task<void> read_form(FuzzedDataProvider& input) {
  http::BodyReader body = [&input] { return next_piece(input); };
  if (input.ConsumeBool()) body = http::e2b::gunzipped(body);
  const std::string parameters =
      input.ConsumeBool() ? "boundary=b" : input.ConsumeRandomLengthString();
  http::e2b::FormReader form("multipart/form-data; " + parameters, body);
  while (co_await form.next_part()) {
    while (!(co_await form.next_bytes()).empty()) {
    }
  }
}

Task<void> read_or_refuse(FuzzedDataProvider& input) {
  const std::optional<Error> error = co_await error_from(read_form(input));
  assert(!error || error->code != Errc::internal);
}

}  // namespace
}  // namespace airlock::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  boost::asio::io_context loop;
  airlock::spawn(loop.get_executor(), airlock::fuzzing::read_or_refuse(input));
  loop.run();
  return 0;
}
