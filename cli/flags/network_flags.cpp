#include "cli/flags/network_flags.hpp"

#include <CLI/CLI.hpp>
#include <boost/algorithm/string.hpp>

#include "http/native/network_policy.hpp"

namespace airlock::cli {
namespace {

/// Null leaves the template's policy in force.
Json policy_from_flags(const NetworkFlags& flags) {
  if (!flags.internet && flags.allow.empty()) {
    if (!flags.bandwidth_mbit) return {};
    throw Failure(Errc::invalid_request,
                  "--bandwidth-mbit is part of a policy, so it needs --allow or --internet");
  }
  NetworkPolicy policy{.allows_by_default = flags.internet, .bandwidth_mbit = flags.bandwidth_mbit};
  for (const std::string& text : flags.allow) {
    const std::optional<Destination> destination = parse_destination(text);
    if (!destination) {
      throw Failure(Errc::invalid_request,
                    "--allow " + text +
                        ": give a domain, *.domain, address or CIDR, which may end in :PORT, with "
                        "no scheme or path");
    }
    policy.allow.push_back(*destination);
  }
  return http::native::describe_network_policy(policy);
}

// No message quotes the flag, in case it holds a value by mistake.
Json secret_from_flag(const std::string& text) {
  std::vector<std::string> parts;
  boost::split(parts, text, [](char letter) { return letter == ','; });
  Json secret{{"name", boost::trim_copy(parts.front())}};
  bool is_well_formed = parts.front().find('=') == std::string::npos;
  for (const std::string& part : std::span(parts).subspan(1)) {
    const std::size_t equals = part.find('=');
    const std::string key = boost::to_lower_copy(boost::trim_copy(part.substr(0, equals)));
    const std::string value = boost::trim_copy(part.substr(equals + 1));
    const char* single = key == "path" ? "path_prefix" : "variable";
    if (equals != std::string::npos && (key == "host" || key == "method")) {
      secret[key + 's'].push_back(value);
    } else if (equals != std::string::npos && (key == "path" || key == "env") &&
               !secret.contains(single)) {
      secret[single] = value;
    } else {
      is_well_formed = false;
    }
  }
  if (is_well_formed) return secret;
  throw Failure(Errc::invalid_request,
                "--secret takes a name from `airlock secret ls`, and then any of ,host=HOST "
                ",method=METHOD ,path=/PREFIX ,env=VARIABLE; for a second path, repeat the flag");
}

}  // namespace

void add_network_flags(CLI::App& command, NetworkFlags& flags) {
  command.add_flag("--internet", flags.internet, "Let it reach public addresses");
  command
      .add_option("--allow", flags.allow,
                  "Let it reach a domain, *.domain, address or CIDR, or one :PORT; repeatable")
      ->type_name("DESTINATION")
      ->allow_extra_args(false);
  command
      .add_option("--secret", flags.secrets,
                  "Let it use a secret, through a placeholder in the variable NAME; repeatable. "
                  "Takes ,host= ,path= ,method= and ,env=")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command
      .add_option("--bandwidth-mbit", flags.bandwidth_mbit,
                  "Limit its traffic in each direction; needs --allow or --internet")
      ->type_name("N");
}

Json network_fields(const NetworkFlags& flags) {
  Json fields{{"network_policy", policy_from_flags(flags)}};
  if (flags.secrets.empty()) return fields;
  Json secrets = Json::array();
  for (const std::string& text : flags.secrets) secrets.push_back(secret_from_flag(text));
  // In the form in which the server describes them.
  fields["secrets"] = http::native::describe_attached_secrets(
      http::native::read_attached_secrets(http::Field(secrets, "--secret")));
  return fields;
}

}  // namespace airlock::cli
