#include "actors/runners/guest_trust.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "actors/runners/sandbox_machine.hpp"
#include "base/crypto.hpp"
#include "base/untrusted_json.hpp"
#include "guest/protocol/image_settings.hpp"
#include "guest/protocol/trust.hpp"
#include "images/catalog/template_catalog.hpp"

namespace airlock {
namespace {

// The distributions rebuild their bundles from these. Only the first may come without its folder.
constexpr std::array trust_anchors{
    "/usr/local/share/ca-certificates/airlock.crt", "/etc/pki/ca-trust/source/anchors/airlock.crt",
    "/etc/pki/trust/anchors/airlock.crt", "/etc/ca-certificates/trust-source/anchors/airlock.crt"};
constexpr const char* authority_in_memory = "/run/airlock/authority.crt";
constexpr const char* bundle_in_memory = "/run/airlock/ca-certificates.crt";

enum class WriteMode { append, replace, replace_with_parents };

/// False if the guest refuses.
Task<bool> guest_agrees(Task<void> request) {
  const std::optional<Error> error = co_await error_from(std::move(request));
  if (error && error->code == Errc::link_lost) throw Failure(*error);
  co_return !error;
}

/// Empty if there is no such regular file.
Task<std::string> read_guest_file(Guest& guest, std::string path) {
  const std::unique_ptr<GuestPipe> pipe =
      guest.open_pipe(protocol::tool_op, {{"tool", "read"},
                                          {"path", path},
                                          {"offset", 0},
                                          {"length", UINT64_MAX},
                                          {"from_end", false},
                                          {"only_if_sized", false}});
  std::string text;
  const auto receive = [&]() -> Task<void> {
    for (std::string part; !(part = co_await pipe->read()).empty();) {
      text += part;
      if (text.size() > protocol::certificate_file_bytes_max) {
        throw Failure(Errc::operation_failed, "a file of certificates has more than 4 MiB");
      }
    }
  };
  const std::optional<Error> error = co_await error_from(receive());
  if (error && error->code != Errc::not_found && error->code != Errc::invalid_request) {
    throw Failure(*error);
  }
  co_return text;
}

Task<void> write_guest_file(Guest& guest, std::string path, std::string text, WriteMode mode) {
  const Json file{{"path", path}, {"append", mode == WriteMode::append}};
  const std::unique_ptr<GuestPipe> pipe =
      guest.open_pipe(protocol::tool_op, {{"tool", "write"},
                                          {"files", Json::array({file})},
                                          {"parents", mode == WriteMode::replace_with_parents}});
  co_await pipe->write(std::move(text));
  co_await pipe->finish();
  co_await pipe->result();
}

Task<Environment> variables_of_image(Guest& guest) {
  const std::string text = co_await read_guest_file(guest, protocol::image_settings_path);
  try {
    co_return parse_untrusted_json(text, request_values_max).at("env").get<Environment>();
  } catch (const std::exception&) {
    co_return Environment{};  // The agent also ignores a file that is missing or damaged.
  }
}

bool has_certificates(const std::string& text) {
  return text.find("CERTIFICATE-----") != std::string::npos;
}

std::string line_break_after(const std::string& text) { return text.ends_with('\n') ? "" : "\n"; }

/// Without the authorities of a server key that has been replaced, perhaps because it had leaked.
std::string without_airlock_authorities(std::string text) {
  constexpr std::string_view first_line = "-----BEGIN CERTIFICATE-----\n";
  constexpr std::string_view last_line = "-----END CERTIFICATE-----\n";
  for (std::size_t end = 0, at = 0; (at = text.find(first_line, end)) != std::string::npos &&
                                    (end = text.find(last_line, at)) != std::string::npos;) {
    std::string body = text.substr(at + first_line.size(), end - at - first_line.size());
    std::erase(body, '\n');
    if (from_base64(body).value_or("").find("Airlock authority ") == std::string::npos) continue;
    text.erase(at, end + last_line.size() - at);
    end = at;
  }
  return text;
}

}  // namespace

std::string roots_of_host() {
  std::string roots;
  for (const char* path : protocol::system_bundles) {
    if (roots.empty()) roots = read_file(path).value_or("");
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the server never changes its environment.
  if (const char* path = std::getenv("SSL_CERT_FILE")) {
    const std::string more = read_file(path).value_or("");
    // Only its certificates, since such a file may also hold a key.
    constexpr std::string_view last_line = "-----END CERTIFICATE-----";
    for (std::size_t end = 0, at = 0;
         (at = more.find("-----BEGIN CERTIFICATE-----", end)) != std::string::npos &&
         (end = more.find(last_line, at)) != std::string::npos;) {
      roots += line_break_after(roots) + more.substr(at, end + last_line.size() - at);
    }
  }
  return roots;
}

GuestTrust::GuestTrust(const Services& services, const Sandbox& sandbox, std::string certificate)
    : services_(services),
      sandbox_(sandbox.id),
      incarnation_(sandbox.incarnation),
      certificate_(std::move(certificate)),
      is_build_(sandbox.tenant == builder_tenant),
      turn_(services.runtime.io, 1) {}

Task<void> GuestTrust::provide(std::shared_ptr<Guest> guest, Environment& variables) {
  const Semaphore::Guard turn = co_await turn_.acquire();
  Environment given = variables;
  const auto write_files = [&]() -> Task<void> {
    // Each step of a build may have replaced the files.
    if (defaults_.empty() || is_build_) co_await install(*guest);
    given.insert(image_variables_.begin(), image_variables_.end());
    co_await extend_users_files(*guest, given);
  };
  const std::optional<Error> error = co_await ask_patiently(
      services_, sandbox_, "come to trust the gateway's authority", write_files());
  if (error && error->code == Errc::link_lost) throw Failure(*error);

  // pip and requests would prefer REQUESTS_CA_BUNDLE to these.
  if (given.contains("PIP_CERT") || given.contains("CURL_CA_BUNDLE")) given["REQUESTS_CA_BUNDLE"];
  for (const auto& [name, value] : defaults_) {
    if (!given.contains(name)) variables[name] = value;
  }
}

Task<void> GuestTrust::install(Guest& guest) {
  extended_.clear();
  image_variables_ = co_await variables_of_image(guest);
  if (is_build_ || !is_in(co_await read_guest_file(guest, authority_in_memory))) {
    co_await write_configuration(guest);
    // Last, since it also shows that the configuration is written.
    co_await write_guest_file(guest, authority_in_memory, certificate_,
                              WriteMode::replace_with_parents);
  }

  std::string bundle;
  std::string roots;
  for (const char* path : protocol::system_bundles) {
    std::string text = co_await read_guest_file(guest, path);
    if (!has_certificates(text)) continue;
    const bool is_extended = co_await extend(guest, path, text);
    if (!roots.empty()) continue;
    roots = std::move(text);
    if (is_extended) bundle = path;
  }
  const bool has_no_bundle = roots.empty();
  // A program with built-in roots gives them up for the bundle that a variable names.
  if (has_no_bundle) roots = co_await services_.on_pool(roots_of_host);
  if (!is_in(roots))
    roots = without_airlock_authorities(roots) + line_break_after(roots) + certificate_;
  if (has_no_bundle && !is_build_ &&
      co_await guest_agrees(write_guest_file(guest, protocol::system_bundles[0], roots,
                                             WriteMode::replace_with_parents))) {
    bundle = protocol::system_bundles[0];
  }

  Environment defaults{{"NODE_EXTRA_CA_CERTS", authority_in_memory}};
  // The disk is full, or a step may rebuild the bundle, which has no anchor in a build.
  if (bundle.empty() || is_build_) {
    bundle = defaults["GIT_SSL_CAINFO"] = bundle_in_memory;
    co_await write_guest_file(guest, bundle, roots, WriteMode::replace_with_parents);
  }
  defaults["SSL_CERT_FILE"] = defaults["REQUESTS_CA_BUNDLE"] = bundle;
  defaults_ = std::move(defaults);
}

Task<void> GuestTrust::write_configuration(Guest& guest) const {
  const WriteMode lasting = is_build_ ? WriteMode::replace : WriteMode::replace_with_parents;
  const std::string rule =
      fmt::format("Defaults env_keep += \"{}\"\n", fmt::join(protocol::trust_variables, " "));
  if (co_await guest_agrees(write_guest_file(guest, protocol::trust_sudoers_path, rule, lasting))) {
    // sudo takes any mode that lets only root write, but `visudo --check` insists on this one.
    const protocol::Run chmod{.process = "trust-" + to_hex(services_.random(8)),
                              .argv = {"/bin/chmod", "440", protocol::trust_sudoers_path}};
    co_await guest_agrees(discard(run_to_end(guest, chmod)));
  }
  // From an anchor the authority would get into key stores, which no export can take it out of.
  if (is_build_) co_return;
  for (const char* path : trust_anchors) {
    const WriteMode mode = path == trust_anchors[0] ? lasting : WriteMode::replace;
    co_await guest_agrees(write_guest_file(guest, path, certificate_, mode));
  }
}

Task<void> GuestTrust::extend_users_files(Guest& guest, Environment variables) {
  constexpr std::size_t remembered_max = 64;
  if (extended_.size() > remembered_max) extended_.clear();
  for (const char* name : protocol::trust_variables) {
    const std::string& path = variables[name];
    if (!path.starts_with('/') || extended_.contains(path)) continue;
    const std::string text = co_await read_guest_file(guest, path);
    if (!has_certificates(text)) continue;
    co_await extend(guest, path, text);
    extended_.insert(path);
  }
}

Task<bool> GuestTrust::extend(Guest& guest, std::string path, std::string text) const {
  if (is_in(text)) co_return true;
  const std::string kept = without_airlock_authorities(text);
  const std::string addition = line_break_after(kept) + certificate_;
  if (co_await guest_agrees(
          kept == text ? write_guest_file(guest, path, addition, WriteMode::append)
                       : write_guest_file(guest, path, kept + addition, WriteMode::replace))) {
    co_return true;
  }
  spdlog::warn("{} cannot add the gateway's authority to a bundle: its disk is full or read-only",
               sandbox_);
  co_return false;
}

// By the part with the serial number, since the length and the signature differ between runs.
bool GuestTrust::is_in(const std::string& text) const {
  return text.find(certificate_.substr(certificate_.find('\n') + 9, 56)) != std::string::npos;
}

}  // namespace airlock
