#include "cli/flags/reference.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <regex>

#include "cli/flags/subcommand.hpp"

namespace airlock::cli {
namespace {

std::vector<const CLI::Option*> documented_options(const CLI::App& command) {
  return command.get_options([&](const CLI::Option* option) {
    return !option->get_group().empty() && option != command.get_help_ptr();
  });
}

bool takes_value(const CLI::Option& option) { return option.get_items_expected_min() > 0; }

/// CLI11 puts the choices, if there are any, after the name and a colon.
std::string value_name_of(const CLI::Option& option) {
  std::string type = option.get_type_name();
  const std::size_t choices = type.find('{');
  if (choices == std::string::npos) return type;
  return boost::replace_all_copy(type.substr(choices + 1, type.find('}') - choices - 1), ",", "|");
}

/// Empty also where it depends on who asks, or on which host.
std::string fixed_default_of(const CLI::Option& option) {
  const bool varies = option.check_lname("data-dir") || option.check_lname("node-name");
  return varies || !takes_value(option) ? "" : option.get_default_str();
}

std::string as_roff(std::string text) {
  for (const auto& [plain, escaped] :
       {std::pair{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}, {"~", "\\(ti"}}) {
    boost::replace_all(text, plain, escaped);
  }
  return std::regex_replace(text, std::regex(R"((^|\n)\.)"), R"($1\&.)");
}

std::string manual_of_option(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back('-' + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  if (names.empty()) names.push_back(option.get_name());

  std::string text = fmt::format(".TP\n\\fB{}\\fR", as_roff(CLI::detail::join(names, ", ")));
  if (takes_value(option)) text += fmt::format(" \\fI{}\\fR", as_roff(value_name_of(option)));
  text += '\n';
  if (!option.get_description().empty()) text += as_roff(option.get_description()) + ".\n";
  if (const std::string usual = fixed_default_of(option); !usual.empty()) {
    text += "Default: " + as_roff(usual) + ".\n";
  }
  if (!option.get_envname().empty()) text += "Variable: \\fB" + option.get_envname() + "\\fR.\n";
  return text;
}

std::string manual_below(const CLI::App& parent, const std::string& words) {
  std::string text;
  for (const CLI::App* command :
       parent.get_subcommands([](const CLI::App* each) { return !each->get_group().empty(); })) {
    const std::string name = words + ' ' + command->get_name();
    text += fmt::format(".SS {}\n{}.\n", as_roff(name), as_roff(command->get_description()));
    for (const std::string& alias : command->get_aliases()) {
      text += fmt::format("Also called \\fB{}\\fR.\n", as_roff(alias));
    }
    for (const CLI::Option* option : documented_options(*command)) {
      text += manual_of_option(*option);
    }
    if (const std::string footer = command->get_footer(); !footer.empty()) {
      text += ".PP\n.nf\n" + as_roff(footer) + "\n.fi\n";
    }
    text += manual_below(*command, name);
  }
  return text;
}

std::string commented_setting(const CLI::Option& option) {
  const std::string usual = fixed_default_of(option);
  std::string value = '"' + (usual.empty() ? value_name_of(option) : usual) + '"';
  if (std::regex_match(usual, std::regex("[0-9]+([.][0-9]+)?"))) value = usual;
  if (!takes_value(option)) value = "false";

  std::string text = "\n# " + option.get_description() + '.';
  if (!usual.empty()) text += " (" + value_name_of(option) + ')';
  return fmt::format("{}\n#{} = {}\n", text, option.get_lnames().front(), value);
}

}  // namespace

std::string manual_of_commands(const CLI::App& app) { return manual_below(app, app.get_name()); }

std::string commented_settings(const CLI::App& serve) {
  std::string text;
  for (const std::string& group : serve.get_groups()) {
    if (group != serve.get_help_ptr()->get_group()) text += "\n## " + group + '\n';
    for (const CLI::Option* option : documented_options(serve)) {
      if (option->get_group() == group && !option->check_lname("config")) {
        text += commented_setting(*option);
      }
    }
  }
  return text;
}

}  // namespace airlock::cli
