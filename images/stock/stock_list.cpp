#include "images/stock/stock_list.hpp"

#include "images/stock/recipes.hpp"

namespace airlock {
namespace {

constexpr int stock_ready_seconds = 600;

TemplateService interpreter_service() {
  // It starts again if a signal ends it, as when code kills every Python.
  return {.command =
              "until /usr/bin/python3 -P -m airlock_interpreter; do "
              "[ $? -gt 128 ] || exit 1; done",
          .ready_command = "curl -sf --noproxy '*' -X POST http://127.0.0.1:49999/warm-up",
          .ready_timeout_seconds = stock_ready_seconds};
}

TemplateService browser_service() {
  // It starts again if a client closes it.
  return {
      .command =
          "while chromium-headless-shell --remote-debugging-port=9222 --disable-gpu "
          "--user-data-dir=\"$HOME/.chromium\" about:blank || [ $? -gt 128 ]; do :; done; exit 1",
      .ready_command = "curl -sf --noproxy '*' http://127.0.0.1:9222/json/list | grep -q blank",
      .user = "user",
      .ready_timeout_seconds = stock_ready_seconds};
}

TemplateService docker_service() {
  return {.command = "exec dockerd",
          .ready_command = "curl -sf --unix-socket /run/docker.sock http://docker/_ping",
          .user = "root",
          .ready_timeout_seconds = stock_ready_seconds};
}

// So that the snapshot has these in its page cache, and compiled.
TemplateService builder_warm_up() {
  return {.ready_command =
              "python3 -Im compileall -q /usr/lib/python3/dist-packages/airlock_builder && "
              "python3 -Ic 'import ctypes, hashlib, json, pathlib, socket, subprocess' && "
              "modprobe=$(cat /proc/sys/kernel/modprobe) && $modprobe loop && "
              "$modprobe nbd nbds_max=1 max_part=0",
          .user = "root",
          .ready_timeout_seconds = stock_ready_seconds};
}

constexpr StockRoot seed_12{"seed", "bookworm", "seed"};
constexpr StockRoot full_12{"full", "bookworm", "full"};
constexpr StockRoot seed_13{"seed13", "trixie", "seed"};
constexpr StockRoot full_13{"full13", "trixie", "full"};
constexpr StockRoot browser_13{"browser", "trixie", "browser"};
constexpr StockRoot docker_13{"docker", "trixie", "docker"};
constexpr PythonLayer interpreter_layer{"airlock_interpreter", embedded::interpreter_sources};
constexpr PythonLayer builder_layer{"airlock_builder", embedded::builder_sources};

constexpr const char* about_base = "seed with numpy, pandas, matplotlib, Node.js and a compiler";
constexpr const char* about_runtime = "base, under the name that SPACE gives it";
constexpr const char* about_interpreter = "base with a code interpreter for E2B's SDKs";

constexpr std::array all_stock{
    Stock{"seed", "latest", seed_12, "Debian 12 with bash, Python, git and curl", 512},
    Stock{"seed", "debian-13", seed_13, "Debian 13 with bash, Python, git and curl", 512},
    Stock{"base", "latest", full_12, about_base, 1024},
    Stock{"base", "debian-13", full_13, about_base, 1024},
    Stock{"code-runtime", "latest", full_12, about_runtime, 1024},
    Stock{"code-runtime", "debian-13", full_13, about_runtime, 1024},
    Stock{"code-interpreter-v1", "latest", full_12, about_interpreter, 1024, interpreter_layer,
          interpreter_service},
    Stock{"code-interpreter-v1", "debian-13", full_13, about_interpreter, 1024, interpreter_layer,
          interpreter_service},
    Stock{"browser",
          "latest",
          browser_13,
          "seed:debian-13 with a running Chromium",
          2048,
          {},
          browser_service},
    Stock{docker_template,
          "latest",
          docker_13,
          "seed:debian-13 with a running Docker",
          2048,
          {},
          docker_service},
    Stock{builder_template, "latest", docker_13, "", 512, builder_layer, builder_warm_up,
          100 * 1024}};

}  // namespace

std::span<const Stock> stock_templates() { return all_stock; }

bool is_stock_name(std::string_view name) {
  return std::ranges::count(all_stock, name, &Stock::name) != 0;
}

bool is_reserved_name(std::string_view name) {
  return is_stock_name(name) && name != "browser" && name != docker_template;
}

bool is_stock_service(const TemplateService& service) {
  return !service.command.empty() && std::ranges::any_of(all_stock, [&](const Stock& stock) {
    return stock.service != nullptr && stock.service().command == service.command;
  });
}

}  // namespace airlock
