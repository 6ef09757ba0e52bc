#include "vmm-adapter/jail/redirect_rules.hpp"

#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>

#include <array>
#include <memory>

#include <functional>
#include "base/files.hpp"

namespace airlock {
namespace {

constexpr const char* nft_table = "airlock";
constexpr const char* nft_chain = "gate";
constexpr std::int32_t mangle_priority = -150;
constexpr std::uint32_t loopback_index = 1;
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
  nftnl_chain_set_str(chain.get(), NFTNL_CHAIN_TYPE, "filter");
  nftnl_chain_set_u32(chain.get(), NFTNL_CHAIN_POLICY, NF_DROP);
  nftnl_chain_set_u32(chain.get(), NFTNL_CHAIN_HOOKNUM, NF_INET_PRE_ROUTING);
  nftnl_chain_set_s32(chain.get(), NFTNL_CHAIN_PRIO, mangle_priority);
  nftnl_chain_nlmsg_build_payload(message, chain.get());
}

template <class T>
void require_meta(nftnl_rule* rule, nft_meta_keys key, T value) {
  nftnl_expr* meta = add_expression(rule, "meta");
  nftnl_expr_set_u32(meta, NFTNL_EXPR_META_KEY, key);
  nftnl_expr_set_u32(meta, NFTNL_EXPR_META_DREG, NFT_REG_1);
  require_loaded(rule, value);
}

void require_protocol(nftnl_rule* rule, std::uint8_t protocol) {
  require_meta(rule, NFT_META_L4PROTO, protocol);
}

void require_neighbour_solicitation(nftnl_rule* rule) {
  require_protocol(rule, IPPROTO_ICMPV6);
  nftnl_expr* type = add_expression(rule, "payload");
  nftnl_expr_set_u32(type, NFTNL_EXPR_PAYLOAD_BASE, NFT_PAYLOAD_TRANSPORT_HEADER);
  nftnl_expr_set_u32(type, NFTNL_EXPR_PAYLOAD_OFFSET, 0);
  nftnl_expr_set_u32(type, NFTNL_EXPR_PAYLOAD_LEN, 1);
  nftnl_expr_set_u32(type, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
  require_loaded<std::uint8_t>(rule, ND_NEIGHBOR_SOLICIT);
}

void divert_to_gate(nftnl_rule* rule, std::uint8_t protocol) {
  require_protocol(rule, protocol);
  nftnl_expr* port = add_expression(rule, "immediate");
  nftnl_expr_set_u32(port, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
  nftnl_expr_set_u16(port, NFTNL_EXPR_IMM_DATA, htons(gate_port));
  nftnl_expr* tproxy = add_expression(rule, "tproxy");
  nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_UNSPEC);
  nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_1);
}

/// Writes a rule that accepts the packets that get through the expressions of `fill`.
void write_rule(nlmsghdr* message, const std::function<void(nftnl_rule*)>& fill) {
  const auto rule = owned(nftnl_rule_alloc(), nftnl_rule_free);
  nftnl_rule_set_str(rule.get(), NFTNL_RULE_TABLE, nft_table);
  nftnl_rule_set_str(rule.get(), NFTNL_RULE_CHAIN, nft_chain);
  fill(rule.get());
  nftnl_expr* verdict = add_expression(rule.get(), "immediate");
  nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
  nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_VERDICT, NF_ACCEPT);
  nftnl_rule_nlmsg_build_payload(message, rule.get());
}

}  // namespace

void add_redirect_rules(int netlink, bool has_old_table) {
  alignas(nlmsghdr) std::array<char, nft_batch_bytes_max> buffer{};
  nlmsghdr* last = nftnl_batch_begin(buffer.data(), 0);
  const auto end = [&] { return static_cast<char*>(mnl_nlmsg_get_payload_tail(last)); };
  const auto next = [&](std::uint16_t type, std::uint16_t family = NFPROTO_INET) {
    last = nftnl_nlmsg_build_hdr(end(), type, family, NLM_F_CREATE | NLM_F_APPEND,
                                 last->nlmsg_seq + 1);
    return last;
  };
  if (has_old_table) {
    // Making it first keeps the removal from failing.
    write_table(next(NFT_MSG_NEWTABLE, NFPROTO_IPV4));
    write_table(next(NFT_MSG_DELTABLE, NFPROTO_IPV4));
  }
  write_table(next(NFT_MSG_NEWTABLE));
  write_chain(next(NFT_MSG_NEWCHAIN));
  write_rule(next(NFT_MSG_NEWRULE), [](nftnl_rule* rule) {
    require_meta(rule, NFT_META_MARK, gate_mark);
    require_protocol(rule, IPPROTO_UDP);
  });
  for (const std::uint8_t protocol : {IPPROTO_TCP, IPPROTO_UDP}) {
    write_rule(next(NFT_MSG_NEWRULE), [=](nftnl_rule* rule) { divert_to_gate(rule, protocol); });
  }
  write_rule(next(NFT_MSG_NEWRULE), require_neighbour_solicitation);
  write_rule(next(NFT_MSG_NEWRULE),
             [](nftnl_rule* rule) { require_meta(rule, NFT_META_IIF, loopback_index); });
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
