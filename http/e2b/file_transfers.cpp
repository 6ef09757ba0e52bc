// GET and POST /files.

#include <boost/algorithm/string/predicate.hpp>

#include "base/untrusted_json.hpp"
#include "http/download.hpp"
#include "http/e2b/file_call.hpp"
#include "http/e2b/form_reader.hpp"
#include "http/e2b/gzip_body.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http::e2b {
namespace {

constexpr std::size_t file_metadata_key_bytes_max = 246;  // What an attribute's name has room for.
constexpr std::size_t file_metadata_bytes_max = 4096;
constexpr std::size_t file_user_name_bytes_max = 256;
constexpr std::size_t json_upload_bytes_max = 1024 * 1024;

bool is_printable_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

FileScope transfer_scope(const EnvdCall& call) {
  const std::optional<std::string> user = call.request.parameter("username");
  if (user && user->size() > file_user_name_bytes_max) {
    throw Failure(Errc::invalid_request, "username may have at most 256 bytes");
  }
  return scope_of(call, user ? std::optional(path_from_bytes(*user)) : std::nullopt);
}

std::string required_transfer_path(const Request& request) {
  const std::optional<std::string> path = request.parameter("path");
  if (!path) throw Failure(Errc::invalid_request, "the query needs a path");
  return core_path(*path);
}

FileMetadata read_file_metadata(const Request& request) {
  constexpr std::string_view prefix = "x-metadata-";
  FileMetadata metadata;
  std::size_t bytes = 0;
  for (const auto& [header, value] : request.headers) {
    if (!header.starts_with(prefix)) continue;
    const std::string key = header.substr(prefix.size());
    if (key.empty() || key.size() > file_metadata_key_bytes_max) {
      throw Failure(Errc::invalid_request, "a metadata key must have 1 to 246 bytes");
    }
    if (!is_printable_ascii(value)) {
      throw Failure(Errc::invalid_request, "a metadata value must be printable ASCII");
    }
    bytes += key.size() + value.size();
    metadata[key] = value;
  }
  if (bytes > file_metadata_bytes_max) {
    throw Failure(Errc::invalid_request, "a file's metadata may have at most 4096 bytes");
  }
  return metadata;
}

BodyReader decoded_upload(const Request& request) {
  const std::string_view encoding = request.header("content-encoding").value_or("identity");
  if (boost::iequals(encoding, "gzip")) return gunzipped(request.read_body);
  if (boost::iequals(encoding, "identity")) return request.read_body;
  throw Failure(Errc::invalid_request, "Content-Encoding must be gzip or identity");
}

/// The files of a form. Its other fields, such as a browser's button, mean nothing.
class FormFiles {
 public:
  explicit FormFiles(const Request& request)
      : form_(request.header("content-type").value_or(""), decoded_upload(request)),
        path_(request.parameter("path")) {}

  Task<std::optional<std::string>> next_path() {
    while (const std::optional<FormPart> part = co_await form_.next_part()) {
      if (part->name == "file") co_return path_of(*part);
      if (part->file_name)
        throw Failure(Errc::invalid_request, "a file's part must be named 'file'");
    }
    co_return std::nullopt;
  }

  Task<std::string> next_bytes() { return form_.next_bytes(); }

 private:
  std::string path_of(const FormPart& part) {
    if (std::exchange(has_file_, true) && path_) {
      throw Failure(Errc::invalid_request, "with a path in the query, send only one file");
    }
    if (path_) return core_path(*path_);
    if (part.file_name) return core_path(*part.file_name);
    throw Failure(Errc::invalid_request, "a file needs a filename, or a path in the query");
  }

  FormReader form_;
  std::optional<std::string> path_;
  bool has_file_ = false;
};

Task<std::optional<std::string>> take_only_path(std::optional<std::string>& path) {
  co_return std::exchange(path, std::nullopt);
}

Task<std::string> take_content(std::string& content) { co_return std::exchange(content, {}); }

FileSequence one_file(std::string path, BodyReader bytes) {
  return {[path = std::optional(path)]() mutable { return take_only_path(path); },
          std::move(bytes)};
}

/// SPACE's form: `{"path": …, "content": …}`.
Task<FileSequence> file_in_json(const Request& request) {
  const BodyReader read = decoded_upload(request);
  std::string text;
  for (std::string part; !(part = co_await read()).empty();) {
    text += part;
    if (text.size() > json_upload_bytes_max)
      throw InvalidRequest(413, "an upload as JSON may have at most 1 MiB; send a form");
  }
  const Json json = parse_untrusted_json(text, request_values_max);
  const Field body(json);
  if (!body["content"].json().is_string()) body["content"].refuse("must be a string");
  co_return one_file(
      body["path"] ? core_path(body["path"].text(SIZE_MAX)) : required_transfer_path(request),
      [content = json["content"].get<std::string>()]() mutable { return take_content(content); });
}

Task<FileSequence> uploaded_files(const Request& request) {
  if (names_media_type(request, "content-type", "application/json"))
    co_return co_await file_in_json(request);
  if (names_media_type(request, "content-type", "application/octet-stream")) {
    co_return one_file(required_transfer_path(request), decoded_upload(request));
  }
  if (!names_media_type(request, "content-type", "multipart/form-data")) {
    throw Failure(
        Errc::invalid_request,
        "Content-Type must be multipart/form-data, application/octet-stream or application/json");
  }
  const auto form = std::make_shared<FormFiles>(request);
  co_return FileSequence{[form] { return form->next_path(); },
                         [form] { return form->next_bytes(); }};
}

}  // namespace

Task<Response> download_file(const EnvdCall& call) {
  const std::string path = required_transfer_path(call.request);
  const std::optional<ByteRange> range = requested_range(call.request);
  Download file =
      co_await call.core.files().read(transfer_scope(call), path, range.value_or(ByteRange{}));
  co_return file_response(
      std::move(file), range.has_value(), shown_file_name(path),
      [](int status, const std::string& message) { return error_response(status, message); });
}

Task<Response> upload_files(const EnvdCall& call) {
  if (call.request.header("content-range")) {
    throw Failure(Errc::invalid_request, "an upload replaces the whole file: no Content-Range");
  }
  const FileMetadata metadata = read_file_metadata(call.request);
  std::vector<std::string> paths;
  try {
    FileSequence files = co_await uploaded_files(call.request);
    paths = co_await call.core.files().upload(transfer_scope(call), std::move(files), metadata);
  } catch (const Failure& failure) {
    if (!says_disk_full(failure.error())) throw;
    co_return error_response(507, failure.error().message);
  }
  Json written = Json::array();
  for (const std::string& path : paths) {
    written.push_back(
        {{"name", shown_file_name(path)}, {"type", "file"}, {"path", shown_path(path)}});
    if (!metadata.empty()) written.back()["metadata"] = metadata;
  }
  co_return json_response(200, written);
}

}  // namespace airlock::http::e2b
