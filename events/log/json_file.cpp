#include "events/log/json_file.hpp"

#include <zlib.h>

namespace airlock {
namespace {

constexpr const char* damaged_file_reason = "file_damaged";
constexpr const char* json_checksum_field = "checksum";

std::uint64_t checksum_of_json(const Json& object) {
  const std::string text = to_text(object);
  return crc32_z(0, reinterpret_cast<const unsigned char*>(text.data()), text.size());
}

}  // namespace

Failure damaged_file(const Path& file) {
  return {Errc::failed_precondition,
          file.string() + " is damaged; restore it from a backup",
          {{"reason", damaged_file_reason}}};
}

bool is_damaged_file(const Error& error) {
  return reason_from(error, "").code == damaged_file_reason;
}

void write_json_file(const Path& file, Json object) {
  object[json_checksum_field] = checksum_of_json(object);
  replace_file(file, to_text(object));
}

bool read_json_file(const Path& file, int version_newest,
                    const std::function<void(const Json&)>& decode) {
  Result<std::optional<std::string>> text = attempt([&] { return read_file(file); });
  // A lack of descriptors or memory passes, and says nothing about the file.
  if (text.error() != nullptr && text.error()->code == Errc::internal) {
    Error error = damaged_file(file).error();
    error.message += " (" + text.error()->message + ')';
    throw Failure(error);
  }
  if (!text.value()) return false;

  Json object = Json::parse(*text.value(), nullptr, false);
  if (!object.is_object()) throw damaged_file(file);
  if (object.contains(json_checksum_field)) {
    const Json stored = object.at(json_checksum_field);
    object.erase(json_checksum_field);
    if (stored != checksum_of_json(object)) throw damaged_file(file);
  }
  if (!object.value("version", Json()).is_number_integer()) throw damaged_file(file);
  require_known_version(file, object.at("version"), version_newest);
  try {
    decode(object);
  } catch (const std::exception& /*may quote a secret*/) {
    throw damaged_file(file);
  }
  return true;
}

Instant modified_at(const Path& file) {
  return std::chrono::floor<Duration>(std::chrono::file_clock::to_sys(last_write_time(file)));
}

}  // namespace airlock
