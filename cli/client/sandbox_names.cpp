#include "cli/client/sandbox_names.hpp"

#include <fmt/core.h>

#include "events/ids.hpp"

namespace airlock::cli {
namespace {

constexpr std::size_t short_id_digits = 12;
constexpr std::size_t candidates_shown_max = 10;

bool begins_id(const std::string& id, const std::string& start) {
  if (start.size() > id_prefix::sandbox.size() && id.starts_with(start)) return true;
  return id.substr(id_prefix::sandbox.size()).starts_with(start) ||
         hex_digits_of(id).starts_with(start) || short_id(id).starts_with(start);
}

/// Gathers the sandboxes that a reference may mean.
class Candidates {
 public:
  explicit Candidates(std::string reference) : reference_(std::move(reference)) {}

  void consider(const Json& sandbox) {
    const bool named = sandbox_name(sandbox) == reference_;
    if (named && !std::exchange(by_name_, true)) {
      count_ = 0;
      shown_.clear();
    }
    if (!named && (by_name_ || !begins_id(sandbox.at("id"), reference_))) return;
    if (++count_ <= candidates_shown_max) shown_.push_back(sandbox);
  }

  [[nodiscard]] bool empty() const { return count_ == 0; }

  [[nodiscard]] std::string the_one() const {
    if (count_ == 1) return shown_.front().at("id");
    if (empty()) throw Failure(Errc::not_found, "there is no sandbox '" + reference_ + "'");
    std::string message = fmt::format("'{}' fits {} sandboxes:", reference_, count_);
    for (const Json& sandbox : shown_) {
      const std::string name = sandbox_name(sandbox);
      message +=
          fmt::format(" {} ({}{}),", short_id(sandbox.at("id").get<std::string>()),
                      name.empty() ? "" : name + ", ", sandbox.at("state").get<std::string>());
    }
    message.pop_back();
    throw Failure(Errc::conflict, message + (count_ > shown_.size() ? " and more" : ""));
  }

 private:
  std::string reference_;
  bool by_name_ = false;
  std::size_t count_ = 0;
  std::vector<Json> shown_;
};

}  // namespace

std::string short_id(std::string_view id) {
  return std::string(id.substr(id.size() - short_id_digits));
}

std::string sandbox_name(const Json& sandbox) {
  return sandbox.at("name").is_string() ? sandbox["name"].get<std::string>() : "";
}

const std::vector<Json>& SandboxNames::existing() {
  if (!existing_) existing_ = client_.list("/v1/sandboxes");
  return *existing_;
}

std::string SandboxNames::resolve(const std::string& reference) {
  if (reference.empty()) throw Failure(Errc::invalid_request, "give a sandbox's name or id");
  if (is_id(reference, id_prefix::sandbox)) return reference;
  Candidates candidates(reference);
  for (const Json& sandbox : existing()) candidates.consider(sandbox);
  if (candidates.empty() && among_ == Among::deleted_too) {
    client_.for_each("/v1/sandboxes?include_deleted=true",
                     [&](const Json& sandbox) { candidates.consider(sandbox); });
  }
  return candidates.the_one();
}

std::string resolve_sandbox(const Endpoint& server, const std::string& reference) {
  ApiClient client(server, nullptr);
  return SandboxNames(client).resolve(reference);
}

}  // namespace airlock::cli
