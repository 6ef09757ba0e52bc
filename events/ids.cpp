#include "events/ids.hpp"

#include <boost/endian/conversion.hpp>
#include <boost/uuid/uuid.hpp>
#include <boost/uuid/uuid_io.hpp>

namespace airlock {
namespace {

constexpr std::size_t uuid_characters = 36;
constexpr std::size_t routing_key_digits = 8;

}  // namespace

std::string make_id(std::string_view prefix, Instant now, const RandomSource& random) {
  boost::uuids::uuid uuid{};
  boost::endian::store_big_u48(uuid.data, now.time_since_epoch().count());
  const std::string noise = random(10);
  std::copy(noise.begin(), noise.end(), uuid.data + 6);
  uuid.data[6] = 0x70 | (uuid.data[6] & 0x0f);
  uuid.data[8] = 0x80 | (uuid.data[8] & 0x3f);
  return std::string(prefix) + to_string(uuid);
}

std::string make_id_within(std::string_view sandbox, std::string_view prefix, Instant now,
                           const RandomSource& random) {
  std::string id = make_id(prefix, now, random);
  return id.replace(id.size() - routing_key_digits, routing_key_digits, routing_key(sandbox));
}

std::string_view routing_key(std::string_view id) {
  return id.substr(id.size() - routing_key_digits);
}

bool is_id(std::string_view text, std::string_view prefix) {
  if (!text.starts_with(prefix) || text.size() != prefix.size() + uuid_characters) return false;
  for (std::size_t index = 0; index < uuid_characters; ++index) {
    const char character = text[prefix.size() + index];
    const bool hyphen_due = index == 8 || index == 13 || index == 18 || index == 23;
    const bool is_digit =
        (character >= '0' && character <= '9') || (character >= 'a' && character <= 'f');
    if (hyphen_due ? character != '-' : !is_digit) return false;
  }
  return true;
}

std::optional<std::string> id_from_hex_digits(std::string_view prefix, std::string_view digits) {
  if (digits.size() != 32) return std::nullopt;
  std::string id(digits);
  for (const std::size_t hyphen : {8, 13, 18, 23}) id.insert(hyphen, "-");
  id.insert(0, prefix);
  return is_id(id, prefix) ? std::optional(id) : std::nullopt;
}

std::string hex_digits_of(std::string_view id) {
  std::string digits(id.substr(id.size() - uuid_characters));
  std::erase(digits, '-');
  return digits;
}

}  // namespace airlock
