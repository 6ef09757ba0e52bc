#include "cli/config_file.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "events/error.hpp"
#include "events/support/files.hpp"

namespace airlock::cli {

// CLI11's own reader only resembles TOML: it cuts a quoted path at a '#' without a word.
std::vector<std::pair<std::string, std::string>> read_config_file(const std::string& path) {
  const auto complaint = [&](const toml::source_region& where, std::string_view what) {
    return Failure(Errc::invalid_request,
                   fmt::format("{}, line {}: {}", path, where.begin.line, what));
  };
  const std::optional<std::string> text = read_file(path);
  if (!text) throw Failure(Errc::not_found, "there is no file " + path);
  toml::table table;
  try {
    table = toml::parse(*text);
  } catch (const toml::parse_error& error) {
    throw complaint(error.source(), error.description());
  }

  std::vector<std::pair<std::string, std::string>> settings;
  for (const auto& [key, value] : table) {
    std::string name = boost::to_lower_copy(std::string(key.str()));
    std::ranges::replace(name, '_', '-');
    if (std::ranges::count(settings, name, &std::pair<std::string, std::string>::first) > 0) {
      throw complaint(key.source(), name + " is set twice");
    }
    if (value.is_string()) {
      settings.emplace_back(name, value.as_string()->get());
    } else if (value.is_integer()) {
      settings.emplace_back(name, std::to_string(value.as_integer()->get()));
    } else if (value.is_floating_point()) {
      settings.emplace_back(name, fmt::format("{}", value.as_floating_point()->get()));
    } else if (value.is_boolean()) {
      settings.emplace_back(name, value.as_boolean()->get() ? "true" : "false");
    } else if (const toml::array* list = value.as_array();
               list != nullptr && name == "allow-private") {
      std::string joined;
      for (const toml::node& item : *list)
        joined += (joined.empty() ? "" : ",") + item.value_or<std::string>("?");
      if (!joined.empty()) settings.emplace_back(name, joined);
    } else {
      throw complaint(key.source(),
                      name + " must be a string, a number or a boolean, outside any table");
    }
  }
  return settings;
}

}  // namespace airlock::cli
