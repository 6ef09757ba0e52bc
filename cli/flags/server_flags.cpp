#include "cli/flags/server_flags.hpp"

#include <regex>

#include "base/error.hpp"
#include "cli/flags/config_file.hpp"
#include "http/field.hpp"

namespace airlock::cli {
namespace {

CLI::Validator between(int least, int most) { return CLI::Range(least, most).description(""); }

std::string plain_domain(std::string name) {
  name = CLI::detail::to_lower(name);
  if (name.starts_with("*.")) name.erase(0, 2);
  if (name.ends_with('.')) name.pop_back();
  if (name.empty() || name.starts_with('.') ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") != std::string::npos) {
    throw CLI::ValidationError("must be a host name with no scheme or port, such as example.com");
  }
  return name;
}

std::string require_retention(const std::string& text) {
  if (text == "forever" || http::parse_duration(text)) return "";
  return "must be forever, or a positive number with s, m, h or d, such as 30d";
}

void add_admission_options(CLI::App& serve, ServeOptions& options) {
  const auto add = [&](const char* flag, const char* value_name, auto& value, int least,
                       const char* help) {
    add_setting(serve, flag, value_name, value, help)
        ->check(between(least, INT32_MAX))
        ->group("When a VM may start");
  };
  add("max-sandboxes", "N", options.max_sandboxes, 1, "How many sandboxes may have a VM at once");
  add("memory-budget-mib", "MIB", options.memory_budget_mib, 0,
      "The memory that all VMs share; 0 is all of the host's");
  add_setting(serve, "overcommit", "RATIO", options.overcommit,
              "How many times the memory budget the VMs' sizes may add up to")
      ->check(CLI::Range(0.1, 1000.0).description(""))
      ->group("When a VM may start");
  add("min-free-memory-mib", "MIB", options.min_free_memory_mib, 0,
      "The memory that must be available; near that, VMs are suspended");
  add("min-free-disk-mib", "MIB", options.min_free_disk_mib, 0,
      "The disk space that must be free; near that, writers are paused");
  add("admission-queue", "N", options.admission_queue, 0, "How many sandboxes may wait for room");
  add("admission-timeout", "SECONDS", options.admission_timeout_seconds, 1,
      "How long a sandbox may wait for room");
}

void add_sharing_options(CLI::App& serve, ServeOptions& options) {
  const char* group = "Sharing the server";
  add_setting(serve, "tls-cert", "FILE", options.tls_certificate,
              "A PEM certificate chain, read again when it changes")
      ->group(group);
  add_setting(serve, "tls-key", "FILE", options.tls_key, "The private key of --tls-cert")
      ->group(group);
  serve
      .add_flag("--allow-plain-http", options.allows_plain_http,
                "Listen beyond loopback without TLS")
      ->envname("AIRLOCK_ALLOW_PLAIN_HTTP")
      ->group(group);
  add_setting(serve, "admin-token-file", "FILE", options.admin_token_file,
              "Holds a further operator's token, read at the start")
      ->group(group);
  add_setting(serve, "advertise", "URL", options.advertised_url,
              "Where clients and other nodes find the server")
      ->transform(origin_such_as("https://sandboxes.example.com"))
      ->group(group);
  add_setting(serve, "log-format", "", options.log_format,
              "How the log on standard error is written")
      ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case))
      ->group(group);
  add_setting(serve, "log-requests", "", options.logged_requests,
              "Which requests are logged; changes is all but reads that succeed, and 429s")
      ->transform(CLI::IsMember({"none", "changes", "all"}, CLI::ignore_case))
      ->group(group);
  add_setting(serve, "otlp-endpoint", "URL", options.otlp_endpoint,
              "Send traces to this OpenTelemetry collector, by OTLP/HTTP")
      ->group(group);
}

}  // namespace

std::function<std::string(std::string)> origin_such_as(std::string example) {
  return [example = std::move(example)](std::string url) {
    url = CLI::detail::to_lower(url);
    if (url.ends_with('/')) url.pop_back();
    const std::regex form(R"(https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d{1,5})?)");
    if (std::regex_match(url, form)) return url;
    throw CLI::ValidationError("must be a URL with no path, such as " + example);
  };
}

void add_host_options(CLI::App& command, VmmSettings& host) {
  add_setting(command, "vmm", "", host.vmm,
              "The program that runs the VMs; auto prefers Firecracker if there is KVM")
      ->transform(CLI::IsMember({"auto", "firecracker", "qemu"}, CLI::ignore_case));
  add_setting(command, "accel", "", host.accel,
              "KVM, or software emulation (tcg); auto takes KVM if it works")
      ->transform(CLI::IsMember({"auto", "kvm", "tcg"}, CLI::ignore_case));
  add_setting(command, "jail", "", host.jail, "Lock each VMM in as far as this host allows, or not")
      ->transform(CLI::IsMember({"auto", "off"}, CLI::ignore_case));
  add_setting(command, "cgroup-parent", "PATH", host.cgroup_parent,
              "The cgroup under which each VM gets its own")
      ->check([](const std::string& path) {
        return path.find("..") == std::string::npos ? "" : "may not hold ..";
      });
  command
      .add_flag("--require-isolation", host.requires_isolation,
                "Refuse to work without KVM and the full jail")
      ->envname("AIRLOCK_REQUIRE_ISOLATION");
}

void add_egress_options(CLI::App& command, EgressSettings& egress) {
  add_setting(command, "allow-private", "CIDR,...", egress.private_ranges,
              "Host, private or link-local addresses that a policy may allow")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("");
  add_setting(command, "reserve", "CIDR,...", egress.reserved,
              "More addresses that no policy may allow")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("");
  add_setting(command, "max-bandwidth-mbit", "N", egress.bandwidth_mbit,
              "The most Mbit/s for each guest in each direction, or 0 for no limit")
      ->check(CLI::Range(0, 1'000'000));
  add_setting(command, "egress-ceiling", "DESTINATION,...", egress.ceiling,
              "The most that any policy can allow, or none")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("");
  add_setting(command, "egress-proxy", "URL", egress.proxy,
              "An HTTP proxy for guests' connections");
}

CLI::App* add_serve(CLI::App& app, ServeOptions& options, std::string& config) {
  CLI::App& serve = *app.add_subcommand("serve", "Run the server");
  add_setting(serve, "config", "FILE", config, "A TOML file of these flags, such as `warm = 4`");
  add_data_dir(serve, options.data_dir, "Where the log, output and sandboxes are kept");
  add_setting(serve, "listen", "HOST:PORT", options.listen,
              "The API's address; port 0 picks a free one");
  add_setting(serve, "data-listen", "HOST:PORT", options.data_listen,
              "The address for output streams; both addresses serve every route");
  add_setting(serve, "domain", "NAME", options.domain,
              "Guests' ports are served at <port>-<sandbox>.NAME")
      ->transform(plain_domain);
  add_host_options(serve, options.host);
  add_setting(serve, "warm", "N", options.warm,
              "How many VMs of the default template and size to keep ready")
      ->check(between(0, 1024));
  add_setting(serve, "spare-jails", "N", options.host.spare_jails,
              "How many jails to keep ready for Firecracker's starts")
      ->check(between(0, 256));
  add_setting(serve, "max-memory-mib", "MIB", options.max_memory_mib,
              "The most memory that one sandbox may ask for")
      ->check(between(128, 1024 * 1024));
  add_setting(serve, "output-limit-mib", "MIB", options.output_limit_mib,
              "How much output is kept for each command; past it the oldest goes")
      ->check(between(1, 1024 * 1024));
  add_setting(serve, "keep-output", "DURATION", options.keep_output,
              "How long a command's output is kept after its exit, such as 30d")
      ->check(require_retention);
  add_setting(serve, "keep-history", "DURATION", options.keep_history,
              "How long a deleted sandbox's events and output are kept")
      ->check(require_retention);
  add_setting(serve, "max-base-snapshots", "N", options.max_base_snapshots,
              "How many snapshots of booted templates are kept; the least recently used go")
      ->check(between(1, INT32_MAX));
  add_setting(serve, "disk-mib-per-second", "MIB", options.host.disk_limits.mib_per_second,
              "How fast a VM may read and write each disk; 0 is no limit")
      ->check(between(0, 1024 * 1024));
  add_setting(serve, "disk-iops", "N", options.host.disk_limits.operations_per_second,
              "How many operations a second each disk of a VM may do; 0 is no limit")
      ->check(between(0, INT32_MAX));
  add_setting(serve, "boot-timeout", "SECONDS", options.boot_timeout_seconds,
              "How long a VM may take to start")
      ->check(between(1, 3600));
  add_setting(serve, "request-timeout", "SECONDS", options.request_timeout_seconds,
              "How long a request may take to arrive, and a connection may be idle")
      ->check(between(1, 3600));
  add_setting(serve, "max-connections", "N", options.max_connections,
              "How many clients may be connected at once")
      ->check(between(4, INT32_MAX));
  add_setting(serve, "request-queue", "N", options.request_queue,
              "How many changes may wait for the log")
      ->check(between(1, INT32_MAX));
  add_setting(serve, "on-exit", "", options.on_exit,
              "On SIGINT or SIGTERM, suspend all sandboxes, or keep their VMs running")
      ->transform(CLI::IsMember({"suspend", "keep"}, CLI::ignore_case));
  serve
      .add_flag("--internet", options.egress.allows_by_default,
                "Let sandboxes with no network policy reach public addresses")
      ->envname("AIRLOCK_INTERNET");
  add_egress_options(serve, options.egress);
  add_setting(serve, "egress-profiles", "JSON", options.egress_profiles,
              "Named destinations that federated sandboxes may also reach")
      ->envname("SPACE_EGRESS_PROFILES");
  add_admission_options(serve, options);
  add_sharing_options(serve, options);
  add_cluster_options(serve, options.cluster);
  serve.footer(
      "A flag beats its variable, which beats the file. In the file, a list is an array or a\n"
      "string with commas. SIGUSR2 exits and keeps the VMs running for the next server to adopt.\n"
      "The exit status is 78 if the host cannot meet --require-isolation, or a cluster's "
      "settings are wrong.\n"
      "Then: eval \"$(airlock env)\"");
  return &serve;
}

void apply_config_file(CLI::App& serve, CLI::App& command, const std::string& path) {
  auto settings = attempt([&] { return read_config_file(path); });
  if (const Error* error = settings.error()) throw CLI::ValidationError(error->message);
  for (const auto& [name, value] : settings.value()) {
    CLI::Option* option = serve.get_option_no_throw("--" + name);
    if (option == nullptr || name == "config" || name == "help") {
      throw CLI::ValidationError(path, "there is no setting called " + name);
    }
    if (CLI::Option* shared = command.get_option_no_throw("--" + name)) option = shared;
    if (option->empty()) option->add_result(value)->run_callback();
  }
}

}  // namespace airlock::cli
