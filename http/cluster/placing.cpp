// The errands that make something new, and so have no owner yet.

#include "base/crypto.hpp"
#include "base/untrusted_json.hpp"
#include "http/cluster/home_node.hpp"
#include "http/cluster/routed_request.hpp"
#include "http/e2b/names.hpp"
#include "http/e2b/sandbox_settings.hpp"
#include "http/e2b/snapshots.hpp"
#include "http/native/call.hpp"
#include "http/transport/syntax.hpp"
#include "service/templates/template_requests.hpp"

namespace airlock::http {
namespace {

constexpr int nodes_tried_max = 4;
constexpr int unavailable_status = 503;

/// E2B's API says so of every refusal after which there may be a sandbox.
bool forbids_repeat(const Response& response) {
  return std::ranges::any_of(response.headers, [](const auto& header) {
    return in_lower_case(header.first) == "should-retry" && header.second == "false";
  });
}

bool is_undone(const Relay::Delivery& refused) {
  return refused.fate == Relay::Fate::unreached || refused.fate == Relay::Fate::misdirected ||
         !forbids_repeat(refused.response);
}

std::optional<std::string> node_of_build(const Core& core, const TemplateKey& key,
                                         const std::string& id) {
  if (id.empty()) return std::nullopt;
  try {
    const std::vector<BuildRecord>& builds = core.templates().record(key).builds;
    const auto found = std::ranges::find(builds, id, &BuildRecord::id);
    return found == builds.end() ? std::nullopt : std::optional(found->node);
  } catch (const Failure&) {
    return std::nullopt;  // The template of an announced build may have no record yet.
  }
}

}  // namespace

/// As much of a create as decides where it goes.
struct Errand::Wish {
  std::string tenant;
  std::string template_name;
  std::optional<int> memory_mib;
  std::string source;  ///< An id that leads to its snapshot, if it is made from one.
  std::string key_stream;
};

Task<Errand::Wish> Errand::read_wish() const {
  Caller caller = *caller_;
  caller.tenant = acting_tenant();
  Wish wish{caller.tenant};
  const Json json = parse_untrusted_json(request_.body, request_values_max);
  const Field body(json);
  std::optional<std::string> key;
  if (subject_.dialect == Subject::Dialect::e2b) {
    const e2b::Call call{junction_.core, junction_.credentials, request_, {},
                         caller,         junction_.domain};
    const std::string name = body["templateID"].text(SIZE_MAX);
    wish.template_name = e2b::TemplateName::parse(name).name;
    wish.memory_mib = e2b::read_machine_size(body).memory_mib;
    if (const auto snapshot = co_await e2b::find_snapshot(call, name))
      wish.source = snapshot->sandbox;
    if (const auto idempotency = call.idempotency()) key = idempotency->scoped_key;
  } else {
    if (body["snapshot"]) {
      wish.source = body["snapshot"].text(SIZE_MAX);
      if (!is_id(wish.source, id_prefix::snapshot)) body["snapshot"].refuse("is not an id");
    } else {
      wish.template_name = TemplateReference::parse(body["template"].text(SIZE_MAX)).name;
    }
    if (const Field memory = body["resources"]["memory_mib"]) {
      wish.memory_mib = static_cast<int>(memory.integer(1, INT32_MAX));
    }
    key = native::scoped_key("POST /sandboxes", request_);
  }
  if (key) wish.key_stream = junction_.core.sandboxes().key_stream(caller, *key);
  co_return wish;
}

Task<Response> Errand::create() {
  std::optional<Wish> wish;
  try {
    wish = co_await read_wish();
  } catch (const Failure& failure) {
    if (failure.code() != Errc::invalid_request) throw;
  }
  // The route has the right words for what is wrong with it.
  if (!wish || caller_->role < Role::member) co_return co_await serve_here({});
  co_return co_await place(std::move(*wish));
}

Task<Response> Errand::place(Wish wish) {
  cluster::Node& node = junction_.node;
  std::set<std::string> avoided;
  Response refusal;
  for (bool may_go_on = true;;) {
    // Also after a refusal, since a twin may have won on another node.
    std::optional<std::string> made;
    if (!wish.key_stream.empty()) made = co_await node.sandbox_of_key(wish.key_stream);
    if (made) co_return co_await to_owner(*made);
    if (!may_go_on) co_return refusal;

    Relay::Delivery delivery;
    if (wish.source.empty()) {
      const auto chosen = node.place(wish.tenant, wish.template_name, wish.memory_mib, avoided);
      if (!avoided.insert(chosen ? chosen->name : node.name()).second) co_return refusal;
      delivery = co_await create_on(chosen);
    } else {
      delivery.response = co_await to_owner(wish.source);
    }
    if (delivery.response.status != unavailable_status) co_return std::move(delivery.response);
    may_go_on = is_undone(delivery) && wish.source.empty() && std::ssize(avoided) < nodes_tried_max;
    refusal = std::move(delivery.response);
  }
}

Task<Relay::Delivery> Errand::create_on(std::optional<cluster::Member> other) {
  if (other) co_return co_await send_to(std::move(*other));
  const cluster::Node& node = junction_.node;
  if (node.obstacle() == "draining") {
    throw Failure(turned_away_by(node.name(), "it is draining, and no other node is ready"));
  }
  co_return Relay::Delivery{Relay::Fate::answered, co_await serve_here({})};
}

// What a build is made of is uploaded before it has a name, so all of it goes to one node.
Task<Response> Errand::build() {
  const cluster::Node& node = junction_.node;
  // The URL of an upload stands in for a token.
  const bool is_upload = subject_.dialect == Subject::Dialect::e2b && request_.method == "PUT";
  if (!is_upload && !caller_) co_return co_await serve_here({});
  const std::string tenant = is_upload
                                 ? from_hex(request_.parameter("tenant").value_or("")).value_or("")
                                 : acting_tenant();

  std::optional<cluster::Member> builder;
  if (const auto name =
          node_of_build(junction_.core, {tenant, subject_.template_name}, subject_.id)) {
    const auto found = node.members().find(*name);
    if (found != node.members().end() && *name != node.name()) builder = found->second;
  } else {
    builder = home_node_of(node, tenant);
  }
  if (!builder) co_return co_await serve_here({});
  co_return (co_await send_to(*builder)).response;
}

}  // namespace airlock::http
