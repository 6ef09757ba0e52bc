#include "vmm-adapter/jail/redirect_rules.hpp"

#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <netinet/in.h>
#include <netinet/udp.h>

#include <array>
#include <memory>

#include "base/files.hpp"

namespace airlock {
namespace {

constexpr const char* nft_table = "airlock";
constexpr const char* nft_chain = "gate";
constexpr std::int32_t dstnat_priority = -100;
constexpr std::uint16_t well_known_dns_port = 53;
constexpr std::size_t nft_batch_bytes_max = 4096;

template <class T>
T* allocated(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

template <class T>
auto owned(T* object, void (*free)(const T*)) {
  return std::unique_ptr<T, void (*)(const T*)>(allocated(object), free);
}

nftnl_expr* add_expression(nftnl_rule* rule, const char* kind) {
  nftnl_expr* expression = allocated(nftnl_expr_alloc(kind));
  nftnl_rule_add_expr(rule, expression);
  return expression;
}

/// Adds a comparison: the rule goes on only if the value loaded last equals `value`.
template <class T>
void require_loaded(nftnl_rule* rule, T value) {
  nftnl_expr* comparison = add_expression(rule, "cmp");
  nftnl_expr_set_u32(comparison, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
  nftnl_expr_set_u32(comparison, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
  nftnl_expr_set(comparison, NFTNL_EXPR_CMP_DATA, &value, sizeof value);
}

void write_table(nlmsghdr* message) {
  const auto table = owned(nftnl_table_alloc(), nftnl_table_free);
  nftnl_table_set_str(table.get(), NFTNL_TABLE_NAME, nft_table);
  nftnl_table_nlmsg_build_payload(message, table.get());
}

void write_chain(nlmsghdr* message) {
  const auto chain = owned(nftnl_chain_alloc(), nftnl_chain_free);
  nftnl_chain_set_str(chain.get(), NFTNL_CHAIN_TABLE, nft_table);
  nftnl_chain_set_str(chain.get(), NFTNL_CHAIN_NAME, nft_chain);
  nftnl_chain_set_str(chain.get(), NFTNL_CHAIN_TYPE, "nat");
  nftnl_chain_set_u32(chain.get(), NFTNL_CHAIN_HOOKNUM, NF_INET_PRE_ROUTING);
  nftnl_chain_set_s32(chain.get(), NFTNL_CHAIN_PRIO, dstnat_priority);
  nftnl_chain_nlmsg_build_payload(message, chain.get());
}

void write_rule(nlmsghdr* message, std::uint8_t protocol, std::uint16_t to_port) {
  const auto rule = owned(nftnl_rule_alloc(), nftnl_rule_free);
  nftnl_rule_set_str(rule.get(), NFTNL_RULE_TABLE, nft_table);
  nftnl_rule_set_str(rule.get(), NFTNL_RULE_CHAIN, nft_chain);

  nftnl_expr* meta = add_expression(rule.get(), "meta");
  nftnl_expr_set_u32(meta, NFTNL_EXPR_META_KEY, NFT_META_L4PROTO);
  nftnl_expr_set_u32(meta, NFTNL_EXPR_META_DREG, NFT_REG_1);
  require_loaded(rule.get(), protocol);
  if (protocol == IPPROTO_UDP) {
    nftnl_expr* port = add_expression(rule.get(), "payload");
    nftnl_expr_set_u32(port, NFTNL_EXPR_PAYLOAD_BASE, NFT_PAYLOAD_TRANSPORT_HEADER);
    nftnl_expr_set_u32(port, NFTNL_EXPR_PAYLOAD_OFFSET, offsetof(udphdr, dest));
    nftnl_expr_set_u32(port, NFTNL_EXPR_PAYLOAD_LEN, sizeof(udphdr::dest));
    nftnl_expr_set_u32(port, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
    require_loaded<std::uint16_t>(rule.get(), htons(well_known_dns_port));
  }

  nftnl_expr* target = add_expression(rule.get(), "immediate");
  nftnl_expr_set_u32(target, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
  nftnl_expr_set_u16(target, NFTNL_EXPR_IMM_DATA, htons(to_port));
  nftnl_expr_set_u32(add_expression(rule.get(), "redir"), NFTNL_EXPR_REDIR_REG_PROTO_MIN,
                     NFT_REG_1);
  nftnl_rule_nlmsg_build_payload(message, rule.get());
}

}  // namespace

void add_redirect_rules(int netlink, std::uint16_t tcp_port, std::uint16_t dns_port) {
  alignas(nlmsghdr) std::array<char, nft_batch_bytes_max> buffer{};
  nlmsghdr* last = nftnl_batch_begin(buffer.data(), 0);
  const auto end = [&] { return static_cast<char*>(mnl_nlmsg_get_payload_tail(last)); };
  const auto next = [&](std::uint16_t type) {
    last = nftnl_nlmsg_build_hdr(end(), type, NFPROTO_IPV4, NLM_F_CREATE, last->nlmsg_seq + 1);
    return last;
  };
  write_table(next(NFT_MSG_NEWTABLE));
  write_chain(next(NFT_MSG_NEWCHAIN));
  write_rule(next(NFT_MSG_NEWRULE), IPPROTO_UDP, dns_port);
  write_rule(next(NFT_MSG_NEWRULE), IPPROTO_TCP, tcp_port);
  last = nftnl_batch_end(end(), last->nlmsg_seq + 1);

  const std::string action = "redirect the VM's traffic with nftables";
  if (send(netlink, buffer.data(), end() - buffer.data(), 0) < 0) throw_system_failure(action);
  // The kernel applies the whole batch or none within send(), and answers only with errors.
  const ssize_t size = recv(netlink, buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size < 0 && errno == EAGAIN) return;
  if (size > 0) mnl_cb_run(buffer.data(), size, 0, 0, nullptr, nullptr);  // Sets errno.
  throw_system_failure(action);
}

}  // namespace airlock
