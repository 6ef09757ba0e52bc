#include "images/oci/pull_settings.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <regex>

#include "base/crypto.hpp"
#include "images/stock/host_program.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock {
namespace {

constexpr const char* hub_registry = "docker.io";
constexpr std::chrono::minutes credential_helper_time_max{1};

void require_plain(const std::string& text, const char* what) {
  const bool plain = std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("._-:/@[]").find(static_cast<char>(letter)) != std::string_view::npos;
  });
  if (plain && !text.empty()) return;
  throw Failure(Errc::invalid_request, "'" + text.substr(0, 200) + "' is not " + what);
}

std::string without_scheme(const std::string& url) {
  const std::size_t scheme = url.find("://");
  return url.substr(scheme == std::string::npos ? 0 : scheme + 3);
}

std::string host_in(const std::string& location) {
  const std::string rest = without_scheme(location);
  const std::string host = rest.substr(0, rest.find('/'));
  return host == "index.docker.io" ? hub_registry : host;
}

std::string registry_of(const std::string& reference) {
  const std::string first = host_in(reference);
  const bool is_host = first == "localhost" || first.find_first_of(".:") != std::string::npos;
  return reference.find('/') != std::string::npos && is_host ? first : hub_registry;
}

std::string registries_file(const std::string& registry, const RegistryAccess& access) {
  std::string text;
  bool has_news = !access.mirrors.empty();
  const auto add = [&](const char* section, const std::string& url) {
    std::string location = without_scheme(url);
    if (location.ends_with('/')) location.pop_back();
    require_plain(location, "a registry's address");
    // As for Docker, a registry on loopback needs no TLS.
    const bool is_insecure =
        access.insecure || url.starts_with("http://") ||
        is_on_loopback(parse_destination(host_in(url)).value_or(Destination{}));
    has_news = has_news || is_insecure;
    text +=
        fmt::format("[[{}]]\nlocation = \"{}\"\ninsecure = {}\n", section, location, is_insecure);
  };
  add("registry", registry);
  for (const std::string& mirror : access.mirrors) add("registry.mirror", mirror);
  return has_news ? text : "";
}

Path path_in_variable(const char* name, const Path& fallback = {}) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nobody changes it.
  return value != nullptr && *value != '\0' ? value : fallback;
}

Path containers_folder_of_account() {
  return path_in_variable("XDG_CONFIG_HOME", path_in_variable("HOME") / ".config") / "containers";
}

/// The puller has none of the host's files, and a policy may hold a key in place of its path.
// NOLINTNEXTLINE(misc-no-recursion): the file is the operator's.
Json with_keys_inline(const Json& policy) {
  if (!policy.is_structured()) return policy;
  Json result = policy.is_array() ? Json::array() : Json::object();
  for (const auto& [name, value] : policy.items()) {
    if (policy.is_array()) {
      result.push_back(with_keys_inline(value));
    } else if ((name.ends_with("Path") && value.is_string()) || name == "keyPaths") {
      std::string keys;
      for (const Json& path : value) keys += read_file(path.get<std::string>()).value_or("");
      result[name.substr(0, name.rfind("Path")) + "Data"] = to_base64(keys);
    } else {
      result[name] = with_keys_inline(value);
    }
  }
  return result;
}

void add_hosts_configuration(Variables& files) {
  namespace fs = std::filesystem;
  const auto add = [&](const Path& from, const Path& to) {
    if (access(from.c_str(), R_OK) == 0 && is_regular_file(from))
      files[to] = read_file(from).value_or("");
  };
  const auto add_folder = [&](const Path& from, const Path& to) {
    std::error_code absent;
    for (const fs::path& file : fs::recursive_directory_iterator(
             from, fs::directory_options::skip_permission_denied, absent)) {
      add(file, to / file.lexically_relative(from));
    }
  };
  const Path target = "/etc/containers";
  add_folder("/etc/docker/certs.d", target / "certs.d");
  for (const Path& folder : {target, containers_folder_of_account()}) {
    for (const char* name : {"registries.conf", "policy.json"}) add(folder / name, target / name);
    for (const char* name : {"registries.conf.d", "registries.d", "certs.d"}) {
      add_folder(folder / name, target / name);
    }
  }
  add(path_in_variable("CONTAINERS_REGISTRIES_CONF"), target / "registries.conf");
  if (const auto policy = files.find(target / "policy.json"); policy != files.end()) {
    // skopeo says what is wrong with one that is not JSON.
    const Json parsed = Json::parse(policy->second, nullptr, false);
    if (parsed.is_object()) policy->second = to_text(with_keys_inline(parsed));
  }
}

/// Those that `registries.conf` names for all registries.
std::vector<std::string> credential_helpers_in(const Variables& files) {
  static const std::regex setting(R"((?:^|\n)\s*credential-helpers\s*=\s*\[([^\]]*))");
  static const std::regex quoted(R"(["']([^"']+)["'])");
  std::string list;
  for (const auto& [path, text] : files) {
    std::smatch found;
    if (path.ends_with(".conf") && std::regex_search(text, found, setting)) list = found[1];
  }
  std::vector<std::string> helpers(std::sregex_token_iterator(list.begin(), list.end(), quoted, 1),
                                   {});
  std::erase(helpers, "containers-auth.json");
  return helpers;
}

std::set<std::string> locations_in(const Variables& files) {
  static const std::regex setting(R"((?:^|\n)\s*location\s*=\s*["']([^"']+))");
  std::set<std::string> hosts;
  for (const auto& [path, text] : files) {
    if (!path.ends_with(".conf")) continue;
    for (std::sregex_iterator found(text.begin(), text.end(), setting), end; found != end;
         ++found) {
      hosts.insert(host_in((*found)[1]));
    }
  }
  return hosts;
}

/// In the order in which skopeo tries them.
std::vector<Json> read_login_files() {
  std::vector<Json> documents;
  for (const Path& file :
       {path_in_variable("REGISTRY_AUTH_FILE"),
        path_in_variable("XDG_RUNTIME_DIR") / "containers/auth.json",
        Path("/run/containers") / std::to_string(getuid()) / "auth.json",
        containers_folder_of_account() / "auth.json",
        path_in_variable("DOCKER_CONFIG", path_in_variable("HOME") / ".docker") / "config.json"}) {
    if (!file.is_absolute() || access(file.c_str(), R_OK) != 0) continue;
    documents.push_back(Json::parse(read_file(file).value_or(""), nullptr, false));
    if (!documents.back().is_object()) {
      throw Failure(Errc::failed_precondition, file.string() + " is not a JSON object");
    }
  }
  return documents;
}

Json login_with(const std::string& user, const std::string& password) {
  return {{"auth", to_base64(user + ':' + password)}};
}

/// Null if the helper has no login for the host.
Task<Json> ask_credential_helper(Runtime runtime, std::string helper, std::string host) {
  const CapturedOutput output;
  co_await runtime.clock.within(
      credential_helper_time_max,
      run_host_script(
          runtime,
          {"login", R"("docker-credential-$1" get <<<"$2" >&3)", {helper, host}, output.get()}),
      {Errc::operation_failed, "docker-credential-" + helper + " gives no answer"});
  const Json answer = Json::parse(output.text(), nullptr, false);
  if (!answer.contains("Secret")) co_return Json();
  const std::string user = answer.value("Username", "");
  if (user != "<token>") co_return login_with(user, answer["Secret"]);
  co_return Json{{"auth", to_base64(user + ':')}, {"identitytoken", answer["Secret"]}};
}

Task<void> add_hosts_logins(Runtime runtime, std::set<std::string> hosts, PullSettings& settings) {
  Json& logins = settings.logins;
  for (const Json& document : co_await blocking(runtime.pool, read_login_files)) {
    const Json helpers = document.value("credHelpers", Json::object());
    for (const std::string& host : hosts) {
      if (!helpers.contains(host) || logins.contains(host)) continue;
      const Json login = co_await ask_credential_helper(runtime, helpers[host], host);
      if (!login.is_null()) logins[host] = login;
    }
    const Json stored = document.value("auths", Json::object());
    for (const auto& [place, login] : stored.items()) {
      if (hosts.contains(host_in(place)) && !login.empty()) logins.emplace(place, login);
    }
  }
  for (const std::string& helper : credential_helpers_in(settings.files)) {
    for (const std::string& host : hosts) {
      if (logins.contains(host)) continue;
      const Json login = co_await ask_credential_helper(runtime, helper, host);
      if (!login.is_null()) logins[host] = login;
    }
  }
}

}  // namespace

bool is_on_loopback(const Destination& registry) {
  return registry.value == "localhost" || registry.value == "127.0.0.1" || registry.value == "::1";
}

Task<PullSettings> pull_settings_for(Runtime runtime, std::string reference,
                                     RegistryAccess access) {
  require_plain(reference, "an image's name");
  const std::string registry = registry_of(reference);
  PullSettings settings;
  if (access.is_operators) {
    co_await blocking(runtime.pool, [&] { add_hosts_configuration(settings.files); });
  }
  // A later file overrides what the others say of the same registry.
  std::string& own = settings.files["/etc/containers/registries.conf.d/zz-airlock.conf"];
  own = registries_file(registry, access);
  std::set<std::string> hosts = locations_in(settings.files);
  hosts.insert(registry);
  for (const std::string& host : hosts) {
    std::optional<Destination> destination = parse_destination(host);
    if (!destination) continue;
    if (destination->ports.empty()) destination->ports = {80, 443};
    if (is_on_loopback(*destination))
      *destination = {DestinationKind::domain, "localhost", destination->ports};
    settings.registries.push_back(*destination);
  }
  if (!access.username.empty()) {
    settings.logins[registry] = login_with(access.username, access.password);
  } else if (access.is_operators) {
    co_await add_hosts_logins(runtime, hosts, settings);
  }
  own.insert(0, "credential-helpers = [\"containers-auth.json\"]\n");
  co_return settings;
}

}  // namespace airlock
