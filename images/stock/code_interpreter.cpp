#include "images/stock/code_interpreter.hpp"

#include <map>

#include "images/stock/host_program.hpp"
#include "images/stock/recipes.hpp"

namespace airlock::embedded {

std::string_view interpreter_recipe();
std::string_view interpreter_charts();
std::string_view interpreter_contexts();
std::string_view interpreter_init();
std::string_view interpreter_ipython_main();
std::string_view interpreter_kernel();
std::string_view interpreter_main();
std::string_view interpreter_node_main();
std::string_view interpreter_piped_kernels();
std::string_view interpreter_python_kernel();
std::string_view interpreter_rich_results();
std::string_view interpreter_server();

}  // namespace airlock::embedded

namespace airlock {
namespace {

std::map<std::string, std::string_view> interpreter_sources() {
  using namespace embedded;
  return {{"__init__.py", interpreter_init()},
          {"__main__.py", interpreter_main()},
          {"charts.py", interpreter_charts()},
          {"contexts.py", interpreter_contexts()},
          {"ipython_main.py", interpreter_ipython_main()},
          {"kernel.py", interpreter_kernel()},
          {"node_main.js", interpreter_node_main()},
          {"piped_kernels.py", interpreter_piped_kernels()},
          {"python_kernel.py", interpreter_python_kernel()},
          {"rich_results.py", interpreter_rich_results()},
          {"server.py", interpreter_server()}};
}

}  // namespace

std::string interpreter_layer_inputs() {
  std::string inputs(embedded::interpreter_recipe());
  for (const auto& [name, text] : interpreter_sources()) inputs.append(name).append(text);
  return inputs;
}

Task<void> build_interpreter_layer(Runtime runtime, Path folder, int lock) {
  co_await require_host_program(runtime, "tar2sqfs", "squashfs-tools-ng");
  co_await blocking(runtime.pool, [&] {
    make_folder(folder / "sources");
    for (const auto& [name, text] : interpreter_sources()) {
      replace_file(folder / "sources" / name, text);
    }
  });
  co_await run_recipe(runtime,
                      {"code interpreter", embedded::interpreter_recipe(), {folder}, lock});
}

TemplateService interpreter_service() {
  // It starts again if a signal ends it, as when code kills every Python.
  return {.command =
              "until /usr/bin/python3 -P -m airlock_interpreter; do "
              "[ $? -gt 128 ] || exit 1; done",
          .ready_command = "curl -sf --noproxy '*' -X POST http://127.0.0.1:49999/warm-up",
          .ready_timeout_seconds = 600};
}

bool is_interpreter(const TemplateService& service) {
  return service.command == interpreter_service().command;
}

}  // namespace airlock
