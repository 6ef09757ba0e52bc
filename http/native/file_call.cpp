#include "http/native/file_call.hpp"

#include <fmt/core.h>

#include "http/native/step_fields.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t file_path_bytes_max = 4096;
constexpr std::size_t file_user_bytes_max = 256;

bool looks_like_windows(std::string_view path) {
  const bool has_drive = std::isalpha(static_cast<unsigned char>(path.front())) != 0 &&
                         (path.substr(1).starts_with(":\\") || path.substr(1).starts_with(":/"));
  return has_drive || path.starts_with("//") || path.starts_with("\\\\");
}

}  // namespace

std::string read_file_path(const Field& field) {
  field.require_type(field.json().is_string(), "a string");
  const std::optional<std::string> bytes = bytes_of_path(field.json().get<std::string>());
  if (!bytes) field.refuse("may contain NUL only to spell a byte from 80 to ff");
  if (bytes->empty() || bytes->size() > file_path_bytes_max) {
    field.refuse(fmt::format("must have 1 to {} bytes", file_path_bytes_max));
  }
  if (looks_like_windows(*bytes)) field.refuse("must be a Linux path; if it is, put ./ before it");
  return path_from_bytes(*bytes);
}

bool read_flag(const Field& field, bool otherwise) { return field ? field.boolean() : otherwise; }

FileScope read_file_scope(const Call& call, const Field& body) {
  FileScope scope{call.caller, call.sandbox_id()};
  if (body["user"]) scope.user = body["user"].text(file_user_bytes_max);
  if (scope.user == "") body["user"].refuse("may not be empty");
  return scope;
}

FileScope read_scope_for_reading(const Call& call, const Field& body) {
  FileScope scope = read_file_scope(call, body);
  const Field step = body["step"];
  scope.reads_resting_disk = step.json() == "now";
  if (step.json().is_string() && !scope.reads_resting_disk) step.refuse("must be a number, or now");
  if (step && !scope.reads_resting_disk) scope.step = read_step_number(step);
  return scope;
}

std::vector<Route> file_routes() {
  std::vector<Route> all;
  for (const auto group :
       {file_verb_routes, file_transfer_routes, file_change_routes, diff_routes}) {
    std::ranges::move(group(), std::back_inserter(all));
  }
  return all;
}

}  // namespace airlock::http::native
