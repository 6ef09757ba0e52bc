#pragma once

#include <string>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

/// Documentation that is generated from the command-line parser.
namespace airlock::cli {

/// Every command below `app`, as subsections of a manual page in roff.
std::string manual_of_commands(const CLI::App& app);

/// The page docs/reference/command-line.md. It is the same on every host.
std::string markdown_of_commands(const CLI::App& app);

/// Every setting of `serve` as commented-out TOML, with its default or else its kind of value.
std::string commented_settings(const CLI::App& serve);

}  // namespace airlock::cli
