#include "cli/config_file.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "events/error.hpp"
#include "events/support/files.hpp"

namespace airlock::cli {
namespace {

// toml++ limits nesting but for that of a dotted key, and frees its tables by recursion.
constexpr std::ptrdiff_t dots_max = 8192;

std::optional<std::string> as_flag_value(const toml::node& value) {
  if (value.is_string()) return value.as_string()->get();
  if (value.is_integer()) return std::to_string(value.as_integer()->get());
  if (value.is_floating_point()) return fmt::format("{}", value.as_floating_point()->get());
  if (value.is_boolean()) return value.as_boolean()->get() ? "true" : "false";
  return std::nullopt;
}

std::string joined(const toml::array& list) {
  std::string text;
  for (const toml::node& item : list)
    text += (text.empty() ? "" : ",") + as_flag_value(item).value_or("?");
  return text;
}

}  // namespace

// CLI11's own reader only resembles TOML: it cuts a quoted path at a '#' without a word.
std::vector<std::pair<std::string, std::string>> read_config_file(const std::string& path) {
  const auto complaint = [&](const toml::source_region& where, std::string_view what) {
    return Failure(Errc::invalid_request,
                   fmt::format("{}, line {}: {}", path, where.begin.line, what));
  };
  const std::optional<std::string> text = read_file(path);
  if (!text) throw Failure(Errc::not_found, "there is no file " + path);
  if (std::ranges::count(*text, '.') > dots_max) {
    throw Failure(
        Errc::invalid_request,
        fmt::format("{} has more than {} dots; settings cannot be nested", path, dots_max));
  }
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
    const bool takes_list = name == "allow-private" || name == "egress-ceiling" || name == "etcd";
    const toml::array* list = takes_list ? value.as_array() : nullptr;
    if (list != nullptr && list->empty()) {
      // An empty ceiling allows nothing, whereas no ceiling allows everything.
      if (name == "egress-ceiling") settings.emplace_back(name, "none");
      continue;
    }
    const std::optional<std::string> text_of_value =
        list != nullptr ? joined(*list) : as_flag_value(value);
    if (!text_of_value) {
      throw complaint(key.source(),
                      name + " must be a string, a number or a boolean, outside any table");
    }
    settings.emplace_back(name, *text_of_value);
  }
  return settings;
}

}  // namespace airlock::cli
