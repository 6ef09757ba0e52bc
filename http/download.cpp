#include "http/download.hpp"

#include <fmt/core.h>

#include "http/transport/byte_range.hpp"

namespace airlock::http {
namespace {

std::string encoded_file_name(std::string_view text) {
  std::string encoded;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    const bool plain = std::isalnum(byte) != 0 || byte == '.' || byte == '-' || byte == '_';
    encoded += plain ? std::string(1, character) : fmt::format("%{:02X}", byte == 0 ? '_' : byte);
  }
  return encoded;
}

Task<void> send_download(NextBytes next, BodyWriter write) {
  for (std::string bytes; !(bytes = co_await next()).empty();) co_await write(std::move(bytes));
}

}  // namespace

std::optional<ByteRange> requested_range(const Request& request) {
  const std::optional<RangeHeader> header = parse_range(request.header("range").value_or(""));
  // No validator is ever sent, so none can match.
  if (!header || request.header("if-range")) return std::nullopt;
  ByteRange range{.only_if_sized = true};
  if (!header->first) {
    range.from_end = true;
    range.length = *header->last;
  } else {
    range.offset = *header->first;
    if (header->last) range.length = std::min(*header->last - range.offset, UINT64_MAX - 1) + 1;
  }
  return range;
}

Response download_response(Download download, const char* media_type, std::string_view name) {
  Response response{.headers = {{"Content-Type", media_type},
                                {"Content-Disposition",
                                 "attachment; filename*=UTF-8''" + encoded_file_name(name)},
                                {"Content-Security-Policy", "sandbox; default-src 'none'"},
                                {"Cache-Control", "no-store"}},
                    .stream = [next = std::move(download.next)](BodyWriter write) {
                      return send_download(next, std::move(write));
                    }};
  if (download.extent.size) response.stream_bytes = download.extent.length;
  return response;
}

Response file_response(Download file, bool ranged, std::string_view name,
                       const std::function<Response(int, const std::string&)>& refuse) {
  const auto [size, offset, length] = file.extent;
  if (size && ranged && length == 0) {
    Response refusal =
        refuse(416, fmt::format("the range lies outside the file's {} bytes", *size));
    refusal.headers.emplace_back("Content-Range", fmt::format("bytes */{}", *size));
    return refusal;
  }
  Response response = download_response(std::move(file), "application/octet-stream", name);
  response.headers.emplace_back("Accept-Ranges", size ? "bytes" : "none");
  if (size && ranged) {
    response.status = 206;
    response.headers.emplace_back(
        "Content-Range", fmt::format("bytes {}-{}/{}", offset, offset + length - 1, *size));
  }
  return response;
}

}  // namespace airlock::http
