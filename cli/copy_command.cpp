#include "cli/subcommand.hpp"

namespace airlock::cli {

void add_copy_command(CLI::App& /*app*/, Action& /*chosen*/) {}

}  // namespace airlock::cli
