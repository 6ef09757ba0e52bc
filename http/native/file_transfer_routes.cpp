#include "http/download.hpp"
#include "http/native/file_call.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http::native {
namespace {

struct Transfer {
  FileScope scope;
  std::string path;
  FileFormat format = FileFormat::raw;
  bool parents = false;
};

Transfer read_transfer(const Call& call) {
  Json json{{"path", ""}, {"format", "raw"}, {"parents", "false"}};
  for (const auto& [name, value] : call.request.query) json[name] = path_from_bytes(value);
  if (const auto step = parse_unsigned(json.value("step", ""))) json["step"] = *step;
  const Field query(json);
  return {read_scope_for_reading(call, query), read_file_path(query["path"]),
          query["format"].choice({"raw", "tar"}) == "tar" ? FileFormat::tar : FileFormat::raw,
          query["parents"].flag()};
}

Task<Response> download(const Call& call) {
  const auto [scope, path, format, parents] = read_transfer(call);
  const std::string name = path.substr(path.rfind('/') + 1);
  if (format == FileFormat::tar) {
    co_return download_response(co_await call.core.files().read_tar(scope, path),
                                "application/x-tar",
                                (name.empty() || name == "." ? "files" : name) + ".tar");
  }
  const std::optional<ByteRange> range = requested_range(call.request);
  Download file = co_await call.core.files().read(scope, path, range.value_or(ByteRange{}));
  co_return file_response(
      std::move(file), range.has_value(), name, [&](int status, const std::string& message) {
        return error_response({Errc::invalid_request, message}, Plane::management,
                              call.caller.cause.request_id, status);
      });
}

Task<Response> upload(const Call& call) {
  const auto [scope, path, format, parents] = read_transfer(call);
  const Json replace = call.request.parameter("replace").value_or("true");
  const bool replaces = Field(replace, "replace").flag();
  if (!replaces && format == FileFormat::tar)
    throw InvalidRequest(400, "an archive always replaces files");
  // Taken as it is, each of these would silently store something other than what was meant.
  if (call.request.header("content-range")) {
    throw InvalidRequest(400, "a PUT replaces the whole file, and takes no Content-Range");
  }
  if (call.request.header("if-match") || call.request.header("if-none-match") ||
      call.request.header("if-unmodified-since")) {
    throw InvalidRequest(400,
                         "a PUT takes no condition; to keep a file that exists, add replace=false");
  }
  if (call.request.header("content-encoding").value_or("identity") != "identity" ||
      call.request.header("content-type").value_or("").starts_with("multipart/form-data")) {
    throw InvalidRequest(415, "send the bytes as they are: not compressed, and not in a form");
  }
  const std::uint64_t bytes = co_await call.core.files().upload(scope, path, format, parents,
                                                                call.request.read_body, replaces);
  co_return json_response(200, {{"bytes_written", bytes}});
}

}  // namespace

std::vector<Route> file_transfer_routes() {
  const std::string files = "/sandboxes/{sandbox_id}/files";
  return {{"GET", files, download},
          {"PUT", files, upload, Access::member, {.bytes_max = UINT64_MAX, .streamed = true}}};
}

}  // namespace airlock::http::native
