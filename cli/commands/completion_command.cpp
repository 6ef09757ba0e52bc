#include <unistd.h>

#include <map>

#include "cli/client/sandbox_names.hpp"
#include "cli/flags/subcommand.hpp"
#include "cli/terminal/terminal.hpp"
#include "replay-tools/text.hpp"

namespace airlock::cli {
namespace {

// Each script asks `airlock __complete` with the words so far. That prints a candidate on each
// line, with a tab before its description, and `:files` if the names of files fit too.
constexpr std::string_view files_fit = ":files";
constexpr unsigned completion_seconds_max = 3;

constexpr const char* bash_script = R"script(_airlock() {
  local line
  COMPREPLY=()
  while IFS= read -r line; do
    if [[ $line == :files ]]; then
      compopt -o filenames 2>/dev/null
      mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$2")
    else
      COMPREPLY+=("${line%%$'\t'*}")
    fi
  done < <("${1/#\~/$HOME}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  if [[ ${COMPREPLY[0]-} == *: ]]; then compopt -o nospace 2>/dev/null; fi
  return 0
}
complete -F _airlock airlock)script";

constexpr const char* zsh_script = R"script(#compdef airlock
_airlock() {
  local line
  local -a described places
  for line in ${(f)"$(${(Q)words[1]/#\~/$HOME} __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"}; do
    case $line in
      :files) _files ;;
      *$'\t'*) described+=("${line/$'\t'/:}") ;;
      *:) places+=("$line") ;;
      *) described+=("$line") ;;
    esac
  done
  compadd -S '' -a places
  _describe airlock described
  (( compstate[nmatches] ))
}
if [[ $funcstack[1] == _airlock ]]; then _airlock "$@"; else compdef _airlock airlock; fi)script";

constexpr const char* fish_script = R"script(function __airlock_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    for line in (command $words[1] __complete $words[2..] "$current" 2>/dev/null)
        if test "$line" = :files
            __fish_complete_path "$current"
        else
            printf '%s\n' $line
        end
    end
end
complete -c airlock -f -a '(__airlock_complete)')script";

/// Where in the tree of commands some words lead.
struct Whereabouts {
  const CLI::App* command;
  const CLI::Option* awaits_value = nullptr;
  std::size_t positionals = 0;
  std::optional<std::string> data_dir;
  bool in_guest_command = false;

  [[nodiscard]] const CLI::Option* next_positional() const {
    const auto all =
        command->get_options([](const CLI::Option* option) { return option->get_positional(); });
    if (positionals < all.size()) return all[positionals];
    if (all.empty()) return nullptr;
    return command->get_allow_extras() || all.back()->get_allow_extra_args() ? all.back() : nullptr;
  }

  void take(const std::string& word) {
    if (in_guest_command || word == "=") return;  // Bash splits --flag=value in three.
    if (const CLI::Option* option = std::exchange(awaits_value, nullptr)) {
      if (option->check_lname("data-dir")) data_dir = word;
    } else if (word.starts_with('-') && word.size() > 1) {
      take_flag(word);
    } else {
      take_name(word);
    }
  }

  void take_flag(const std::string& word) {
    in_guest_command = word == "--";
    if (word.starts_with("--data-dir=")) data_dir = word.substr(word.find('=') + 1);
    const CLI::Option* option = command->get_option_no_throw(word);
    if (option != nullptr && option->get_items_expected_min() > 0) awaits_value = option;
  }

  void take_name(const std::string& word) {
    const auto named =
        command->get_subcommands([&](const CLI::App* each) { return each->check_name(word); });
    if (positionals == 0 && !named.empty()) {
      command = named.front();
      return;
    }
    in_guest_command = command->get_prefix_command() && next_positional() == nullptr;
    ++positionals;
  }
};

/// What may come next, apart from the sandboxes themselves, which only a server knows.
struct Offer {
  std::string typed;
  std::vector<std::string> lines;
  std::optional<std::string> sandbox_suffix;  ///< Set if a sandbox fits.
  std::string data_dir;

  void add(const std::string& word, const std::string& description = "") {
    if (!word.starts_with(typed)) return;
    lines.push_back(description.empty() ? word : word + '\t' + replay::printable(description));
  }

  void add_flags(const CLI::App& command) {
    for (const CLI::Option* option : command.get_options()) {
      if (option->get_group().empty()) continue;
      for (const auto& name : option->get_lnames()) add("--" + name, option->get_description());
      for (const auto& name : option->get_snames()) add('-' + name, option->get_description());
    }
  }

  void add_commands(const CLI::App& parent) {
    const auto is_shown = [](const CLI::App* each) { return !each->get_group().empty(); };
    for (const CLI::App* command : parent.get_subcommands(is_shown)) {
      add(command->get_name(), command->get_description());
      for (const auto& alias : command->get_aliases()) add(alias, command->get_description());
    }
  }

  void add_values(const CLI::Option& option) {
    const std::string type = option.get_type_name();
    const std::size_t choices = type.find('{');
    if (type == "SANDBOX" || CLI::detail::to_lower(option.get_single_name()) == "sandbox") {
      sandbox_suffix = "";
    } else if (choices != std::string::npos) {
      const std::string list = type.substr(choices + 1, type.find('}') - choices - 1);
      for (const std::string& choice : CLI::detail::split(list, ',')) add(choice);
    } else {
      if (type.starts_with("[SANDBOX:]")) sandbox_suffix = ":";
      lines.emplace_back(files_fit);
    }
  }

  /// Offers each sandbox by name if the name is unique and needs no quoting, or else by short id.
  void add_sandboxes(const std::vector<Json>& sandboxes) {
    std::map<std::string, int> uses;
    for (const Json& sandbox : sandboxes) ++uses[sandbox_name(sandbox)];
    const auto is_plain = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
    };
    for (const Json& sandbox : sandboxes) {
      const std::string id = sandbox.at("id");
      const std::string name = sandbox_name(sandbox);
      const bool usable = !name.empty() && name[0] != '-' && uses[name] == 1 &&
                          std::ranges::all_of(name, is_plain) && name.starts_with(typed);
      const std::string by_id = typed.starts_with("sbx") ? id : short_id(id);
      add((usable ? name : by_id) + *sandbox_suffix,
          sandbox_suffix->empty() ? sandbox.value("state", "") : "");
    }
  }
};

int print_offer(Offer offer) {
  for (const std::string& line : std::exchange(offer.lines, {})) print_line(line);
  if (!offer.sandbox_suffix) return 0;
  alarm(completion_seconds_max);  // A slow server must not hang the user's prompt.
  ApiClient client(locate_server(offer.data_dir), nullptr);
  offer.add_sandboxes(client.list("/v1/sandboxes"));
  for (const std::string& line : offer.lines) print_line(line);
  return 0;
}

}  // namespace

Action complete_command_line(const CLI::App& app, std::vector<std::string> words) {
  Offer offer{.typed = words.back() == "=" ? "" : words.back()};
  words.pop_back();
  Whereabouts place{&app};
  for (const std::string& word : words) place.take(word);

  if (place.awaits_value != nullptr) {
    offer.add_values(*place.awaits_value);
  } else if (place.in_guest_command) {
    return [] { return 0; };
  } else if (offer.typed.starts_with('-')) {
    offer.add_flags(*place.command);
  } else {
    if (place.positionals == 0) offer.add_commands(*place.command);
    if (const CLI::Option* positional = place.next_positional()) offer.add_values(*positional);
  }

  if (const CLI::Option* usual = place.command->get_option_no_throw("--data-dir")) {
    const char* variable = std::getenv(usual->get_envname().c_str());
    offer.data_dir =
        place.data_dir.value_or(variable != nullptr ? variable : usual->get_default_str());
  }
  return [offer] { return print_offer(offer); };
}

void add_completion_command(CLI::App& app, Action& chosen) {
  static const std::map<std::string, const char*> scripts{
      {"bash", bash_script}, {"zsh", zsh_script}, {"fish", fish_script}};
  const auto shell = std::make_shared<std::string>();
  CLI::App& command = *app.add_subcommand("completion", "Print a shell's completion script");
  command.add_option("shell", *shell, "The shell that is to read it")
      ->type_name("")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish"}));
  command.footer(
      "In ~/.bashrc:                  source <(airlock completion bash)\n"
      "In ~/.zshrc, after compinit:   source <(airlock completion zsh)\n"
      "In fish's config.fish:         airlock completion fish | source");
  command.callback([shell, &chosen] {
    chosen = [shell] {
      print_line(scripts.at(*shell));
      return 0;
    };
  });
}

}  // namespace airlock::cli
