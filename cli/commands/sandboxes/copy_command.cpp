#include "cli/commands/sandboxes/copy.hpp"
#include "cli/flags/subcommand.hpp"

namespace airlock::cli {

void add_copy_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<CopyOptions>();
  CLI::App* command = app.add_subcommand("cp", "Copy files and folders to or from a sandbox");
  command->add_option("SRC", options->source, "A local path, SANDBOX:PATH, or - for a tar on stdin")
      ->type_name("[SANDBOX:]PATH")
      ->required();
  command->add_option("DST", options->target, "The same, or - for a tar on stdout")
      ->type_name("[SANDBOX:]PATH")
      ->required();
  command->add_option("-u,--user", options->user, "The sandbox's user to act as")
      ->type_name("NAME");
  command
      ->add_option("--at", options->step,
                   "Copy from this step. With now, also from a sandbox that does not run")
      ->type_name("STEP|now")
      ->check((CLI::TypeValidator<std::uint32_t>() | CLI::IsMember({"now"})).description(""));
  command->add_flag("-L,--follow-link", options->follow_link, "Copy what SRC links to");
  add_data_dir(*command, options->data_dir, "The data directory of the server");
  command->footer("A SRC that ends in /. stands for the folder's contents.");
  command->callback([options, &chosen] {
    chosen = [options] {
      copy_files(*options);
      return 0;
    };
  });
}

}  // namespace airlock::cli
