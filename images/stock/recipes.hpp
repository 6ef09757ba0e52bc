#pragma once

#include "base/clock.hpp"
#include "base/files.hpp"

/// The files that the build puts into the program, so that it needs none beside it.
namespace airlock::embedded {

std::string_view guest_agent();
std::string_view builder_sources();
std::string_view interpreter_sources();
std::string_view apt_recipe();
std::string_view disk_recipe();
std::string_view initramfs_recipe();
std::string_view kernel_recipe();
std::string_view python_layer_recipe();
std::string_view root_recipe();
std::string_view updates_recipe();

}  // namespace airlock::embedded

namespace airlock {

/// The script of a recipe that needs the functions in apt.sh.
std::string with_apt_functions(std::string_view recipe);

struct RecipeRun {
  std::string name;
  std::string_view script;
  std::vector<std::string> arguments;
  int lock = -1;  ///< Stays open for as long as any of the recipe's processes lives.
};

/// Runs a script from images/recipes, logging its progress. Throws with its last line if it fails.
Task<void> run_recipe(Runtime runtime, RecipeRun run);

struct HostTool {
  std::string program;
  std::string package;
};

/// The programs that the recipes need and this host lacks.
std::vector<HostTool> missing_recipe_tools();

}  // namespace airlock
