#include "service/templates/preparation.hpp"

namespace airlock {
namespace embedded {

std::string_view preparation_script();
std::string_view stand_in_sudo();

}  // namespace embedded

namespace {

CommandSpec preparation_with(std::initializer_list<std::string> arguments) {
  CommandSpec command{
      .argv = {"/bin/sh", "-c", std::string(embedded::preparation_script()), "preparation"},
      .cwd = "/",
      .user = "root"};
  command.argv.insert(command.argv.end(), arguments);
  return command;
}

}  // namespace

CommandSpec image_preparation(bool may_install) {
  return preparation_with({"image", stand_in_sudo_path, may_install ? "online" : "offline"});
}

std::string_view stand_in_sudo() { return embedded::stand_in_sudo(); }

std::optional<CommandSpec> account_preparation(const std::string& user) {
  const std::string name = user.substr(0, user.find(':'));
  const bool is_number = name.find_first_not_of("0123456789") == std::string::npos;
  if (is_number || name == "root" || name == "user") return std::nullopt;
  return preparation_with({"account", name});
}

}  // namespace airlock
