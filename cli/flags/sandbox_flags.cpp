#include "cli/flags/sandbox_flags.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <regex>

#include "cli/client/sandbox_names.hpp"
#include "cli/client/volumes.hpp"
#include "cli/flags/subcommand.hpp"

namespace airlock::cli {

void add_size_flags(CLI::App& command, SizeFlags& flags) {
  command.add_option("--vcpu,--cpus", flags.vcpu, "How many processors it has")->type_name("N");
  CLI::Option* mebibytes =
      command.add_option("--memory-mib", flags.memory_mib, "Its memory")->type_name("MIB");
  command
      .add_option_function<std::uint64_t>(
          "-m,--memory",
          [&flags](std::uint64_t bytes) {
            if (bytes % 0x100000 != 0) {
              throw CLI::ValidationError("--memory", "give whole MiB with a unit, such as 512m");
            }
            flags.memory_mib = bytes / 0x100000;
          },
          "Its memory with a unit, such as 512m or 2g")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("SIZE")
      ->excludes(mebibytes);
  command.add_option("--disk-mib", flags.disk_mib, "Its disk")->type_name("MIB");
}

Json size_fields(const SizeFlags& flags) {
  Json fields = Json::object();
  if (flags.vcpu) fields["resources"]["vcpu"] = *flags.vcpu;
  if (flags.memory_mib) fields["resources"]["memory_mib"] = *flags.memory_mib;
  if (flags.disk_mib) fields["resources"]["disk_mib"] = *flags.disk_mib;
  return fields;
}

void add_volume_flag(CLI::App& command, Json& mounts) {
  const auto read = [&mounts](const std::vector<std::string>& given) {
    static const std::regex form(R"(\s*([^:/\s]+)\s*:\s*(/[^:]*?)\s*(?::\s*(ro|rw)\s*)?)",
                                 std::regex::icase);
    for (const std::string& text : given) {
      std::smatch parts;
      if (text.size() > PATH_MAX || !std::regex_match(text, parts, form)) {
        throw CLI::ValidationError(
            "--volume", "give NAME:/path or NAME:/path:ro; a folder of the host cannot be mounted");
      }
      mounts.push_back({{"volume", parts.str(1)},
                        {"path", parts.str(2)},
                        {"read_only", boost::iequals(parts.str(3), "ro")}});
    }
  };
  command
      .add_option_function<std::vector<std::string>>("-v,--volume", read,
                                                     "Mount a volume; repeatable")
      ->type_name("NAME:/PATH[:ro]")
      ->allow_extra_args(false);
}

Json metadata_from_flags(const std::vector<std::string>& labels) {
  Json metadata = Json::object();
  for (const std::string& label : labels) {
    const std::size_t equals = label.find('=');
    metadata[label.substr(0, equals)] = equals == std::string::npos ? "" : label.substr(equals + 1);
  }
  return metadata;
}

void add_filter_flags(CLI::App& command, FilterFlags& flags, bool with_states) {
  command
      .add_option("-l,--label", flags.labels, "Those with this label; repeatable, and all must fit")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  if (with_states) {
    command.add_option("--state", flags.states, "Those in one of these states")
        ->type_name("STATE,...")
        ->delimiter(',')
        ->allow_extra_args(false);
  }
  command.add_option("--template", flags.template_name, "Those of this template")
      ->type_name("NAME");
  command.add_option("--parent", flags.parent, "The copies of this sandbox")->type_name("SANDBOX");
  command.add_option("--volume", flags.volume, "Those that mount this volume")->type_name("VOLUME");
}

std::string list_parameter(const char* name, const std::vector<std::string>& items) {
  if (items.empty()) return "";
  std::string list;
  for (const std::string& item : items) {
    for (const char letter : item) (list += letter == ',' || letter == '\\' ? "\\" : "") += letter;
    list += ',';
  }
  list.pop_back();
  return std::string("&") + name + '=' + url_escaped(list);
}

std::string filter_query(const FilterFlags& flags, SandboxNames& names) {
  std::string query = list_parameter("label", flags.labels) + list_parameter("state", flags.states);
  if (flags.template_name) query += "&template=" + url_escaped(*flags.template_name);
  if (flags.parent) query += "&parent=" + names.resolve(*flags.parent);
  if (flags.volume) query += "&volume=" + volume_id(names.client(), *flags.volume);
  return query;
}

}  // namespace airlock::cli
