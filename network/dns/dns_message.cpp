#include "network/dns/dns_message.hpp"

#include <arpa/nameser.h>
#include <resolv.h>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/endian/conversion.hpp>

#include "events/destination.hpp"

namespace airlock::net {
namespace {

// As many of either version as fit a plain UDP answer to a name of a usual length.
constexpr std::size_t addresses_max = 14;

// After a wake or a restart the gateway knows no earlier answer, so guests should soon ask again.
constexpr char seconds_to_live = 5;

const unsigned char* octets(std::string_view packet) {
  return reinterpret_cast<const unsigned char*>(packet.data());
}

HEADER header_of(std::string_view packet) {
  HEADER header{};
  std::memcpy(&header, packet.data(), sizeof header);
  return header;
}

std::string answer_head(const DnsQuery& query, DnsStatus status, std::size_t records,
                        bool is_truncated = false) {
  const HEADER asked = header_of(query.head);
  HEADER header{};
  header.id = asked.id;
  header.rd = asked.rd;
  header.qr = header.ra = 1;
  header.tc = is_truncated ? 1 : 0;
  header.rcode = static_cast<unsigned>(status);
  header.qdcount = htons(1);
  header.ancount = htons(records);
  std::string head = query.head;
  std::memcpy(head.data(), &header, sizeof header);
  return head;
}

}  // namespace

std::optional<DnsQuery> parse_dns_query(std::string_view packet) {
  if (packet.size() <= NS_HFIXEDSZ) return std::nullopt;
  const HEADER header = header_of(packet);
  if (header.qr != 0 || header.opcode != ns_o_query || ntohs(header.qdcount) != 1)
    return std::nullopt;
  const unsigned char* bytes = octets(packet);
  std::array<char, NS_MAXDNAME> name{};
  const int name_bytes =
      dn_expand(bytes, bytes + packet.size(), bytes + NS_HFIXEDSZ, name.data(), name.size());
  const std::size_t size = NS_HFIXEDSZ + name_bytes + NS_QFIXEDSZ;
  if (name_bytes < 0 || size > packet.size()) return std::nullopt;
  return DnsQuery{std::string(packet.substr(0, size)), parse_host_name(name.data()),
                  boost::endian::load_big_u16(bytes + size - NS_QFIXEDSZ)};
}

std::string dns_answer(const DnsQuery& query, DnsStatus status,
                       const std::vector<Address>& addresses) {
  const std::size_t count = std::min(addresses.size(), addresses_max);
  std::string answer = answer_head(query, status, count);
  const auto add = [&](char type, const auto& bytes) {
    // The question's name, by reference; the type; class IN; the time to live; the data's size.
    answer += {'\xc0', NS_HFIXEDSZ,     0, type,
               0,      ns_c_in,         0, 0,
               0,      seconds_to_live, 0, static_cast<char>(bytes.size())};
    answer.append(bytes.begin(), bytes.end());
  };
  for (const Address& address : std::span(addresses).first(count)) {
    address.is_v4() ? add(ns_t_a, address.to_v4().to_bytes())
                    : add(ns_t_aaaa, address.to_v6().to_bytes());
  }
  return answer;
}

// The two questions are equally long, so the records' pointers to earlier names stay right.
std::string relayed_dns_answer(const DnsQuery& query, std::string_view theirs) {
  std::size_t end = query.head.size();
  if (theirs.size() < end) return dns_answer(query, DnsStatus::found);
  const std::size_t count = ntohs(header_of(theirs).ancount);
  for (std::size_t record = 0; record < count; ++record) {
    const int name_bytes = dn_skipname(octets(theirs) + end, octets(theirs) + theirs.size());
    end += name_bytes + NS_RRFIXEDSZ;
    if (name_bytes < 0 || end > theirs.size()) return dns_answer(query, DnsStatus::failed);
    end += boost::endian::load_big_u16(octets(theirs) + end - NS_INT16SZ);
    if (end > theirs.size()) return dns_answer(query, DnsStatus::failed);
  }
  return answer_head(query, DnsStatus::found, count)
      .append(theirs.substr(0, end).substr(query.head.size()));
}

std::string fit_for_udp(const DnsQuery& query, std::string answer) {
  if (answer.size() > NS_PACKETSZ) return answer_head(query, DnsStatus::found, 0, true);
  return answer;
}

std::optional<Address> reverse_lookup_address(const std::string& name) {
  const bool is_v4 = name.ends_with(".in-addr.arpa");
  if (!is_v4 && !name.ends_with(".ip6.arpa")) return std::nullopt;
  std::vector<std::string> labels;
  boost::split(labels, name, boost::is_any_of("."));
  labels.resize(labels.size() - 2);
  std::string text;
  for (std::size_t done = 0; done < labels.size(); ++done) {
    if (done > 0 && (is_v4 || done % 4 == 0)) text += is_v4 ? '.' : ':';
    text += labels[labels.size() - 1 - done];
  }
  return parse_address(text);
}

}  // namespace airlock::net
