#include "base/ordinal.hpp"

#include <boost/endian/conversion.hpp>

#include "base/error.hpp"

namespace airlock {

std::string encode_ordinal(std::uint64_t number) {
  std::string bytes(ordinal_bytes, 0);
  boost::endian::store_big_u64(reinterpret_cast<unsigned char*>(bytes.data()), number);
  return bytes;
}

std::uint64_t decode_ordinal(std::string_view bytes) {
  if (bytes.size() < ordinal_bytes) throw Failure(Errc::internal, "a stored number is cut short");
  return boost::endian::load_big_u64(reinterpret_cast<const unsigned char*>(bytes.data()));
}

}  // namespace airlock
