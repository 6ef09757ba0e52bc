#include "network/dns_message.hpp"

#include <arpa/nameser.h>
#include <resolv.h>

#include <boost/endian/conversion.hpp>

namespace airlock {
namespace {

constexpr std::size_t addresses_max = 14;

// After a wake or a restart the gateway knows no earlier answer, so guests should soon ask again.
constexpr char seconds_to_live = 5;

// The question's name, by reference; type A; class IN; the time to live; four bytes of data.
constexpr std::array<char, 12> record_head{'\xc0', NS_HFIXEDSZ, 0, ns_t_a,          0, ns_c_in,
                                           0,      0,           0, seconds_to_live, 0, 4};

}  // namespace

std::optional<DnsQuery> parse_dns_query(std::string_view packet) {
  if (packet.size() <= NS_HFIXEDSZ) return std::nullopt;
  HEADER header{};
  std::memcpy(&header, packet.data(), sizeof header);
  if (header.qr != 0 || header.opcode != ns_o_query || ntohs(header.qdcount) != 1) {
    return std::nullopt;
  }
  const auto* bytes = reinterpret_cast<const unsigned char*>(packet.data());
  std::array<char, NS_MAXDNAME> name{};
  const int name_bytes =
      dn_expand(bytes, bytes + packet.size(), bytes + NS_HFIXEDSZ, name.data(), name.size());
  const std::size_t size = NS_HFIXEDSZ + name_bytes + NS_QFIXEDSZ;
  if (name_bytes < 0 || size > packet.size()) return std::nullopt;
  return DnsQuery{std::string(packet.substr(0, size)), parse_host_name(name.data()),
                  boost::endian::load_big_u16(bytes + size - NS_QFIXEDSZ) == ns_t_a};
}

std::string dns_answer(const DnsQuery& query, DnsStatus status,
                       const std::vector<Address>& addresses) {
  const std::size_t count = std::min(addresses.size(), addresses_max);
  HEADER asked{};
  std::memcpy(&asked, query.head.data(), sizeof asked);
  const HEADER header{.id = asked.id,
                      .rd = asked.rd,
                      .qr = 1,
                      .rcode = static_cast<unsigned>(status),
                      .ra = 1,
                      .qdcount = htons(1),
                      .ancount = htons(count)};
  std::string answer = query.head;
  std::memcpy(answer.data(), &header, sizeof header);
  for (const Address& address : std::span(addresses).first(count)) {
    const auto bytes = address.to_bytes();
    answer.append(record_head.begin(), record_head.end()).append(bytes.begin(), bytes.end());
  }
  return answer;
}

}  // namespace airlock
