#include "cli/client/volumes.hpp"
#include "cli/flags/api_subcommand.hpp"
#include "cli/terminal/progress.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"

namespace airlock::cli {
namespace {

struct VolumeOptions {
  std::string data_dir;
  std::string name;
  std::optional<int> size_mib;
  bool as_json = false;
};

void create_volume(ApiClient& client, const VolumeOptions& options) {
  const Json made = with_progress("Creating the volume", [&] {
    return client.call(
        {"POST", "/v1/volumes", {{"name", options.name}, {"size_mib", options.size_mib}}});
  });
  options.as_json ? print_json(made) : print_line(made.at("id").get<std::string>());
}

void list_volumes(ApiClient& client, const VolumeOptions& options) {
  Json volumes = client.call({"GET", "/v1/volumes"}).at("data");
  std::vector<TableRow> rows{{"NAME", "ID", "USED", "SIZE", "CREATED"}};
  for (Json& volume : volumes) {
    // Its node may be down, or it may just have been removed.
    std::ignore = attempt([&] {
      return volume =
                 client.call_once({"GET", "/v1/volumes/" + volume.at("id").get<std::string>()});
    });
    const std::string used =
        volume.contains("stored_bytes")
            ? std::to_string(volume["stored_bytes"].get<std::int64_t>() >> 20) + " MiB"
            : "-";
    rows.push_back({volume.at("name"), volume.at("id"), used, volume.at("size_mib").dump() + " MiB",
                    volume.at("created_at")});
  }
  options.as_json ? print_json(volumes) : print_table(std::move(rows));
}

void remove_volume(ApiClient& client, const VolumeOptions& options) {
  const std::string id = volume_id(client, options.name);
  client.call({"DELETE", "/v1/volumes/" + id});
  options.as_json ? print_json({{"id", id}}) : print_line(id);
}

}  // namespace

void add_volume_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<VolumeOptions>();
  CLI::App& group = *app.add_subcommand("volume", "Keep files that many sandboxes mount at once");
  CLI::App& create = add_api_subcommand(group, chosen, options, "create",
                                        "Make an empty volume, and print its id", create_volume);
  create.add_option("name", options->name, "What `create -v` calls it")
      ->type_name("NAME")
      ->required();
  create.add_option("--size-mib", options->size_mib, "The most that it holds; by default 20 GiB")
      ->type_name("MIB");
  add_api_subcommand(group, chosen, options, "ls", "List the volumes", list_volumes).alias("list");
  add_api_subcommand(group, chosen, options, "rm", "Remove a volume and its files", remove_volume)
      .add_option("volume", options->name, "Its name or its id")
      ->type_name("VOLUME")
      ->required();
}

}  // namespace airlock::cli
