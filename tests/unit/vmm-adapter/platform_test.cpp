#include "tests/support/catch.hpp"

#include "tests/support/helpers.hpp"
#include "vmm-adapter/firecracker/install.hpp"
#include "vmm-adapter/jail/jail.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"

namespace airlock::testing {
namespace {

Platform platform_with(const char* vmm, const char* version, const char* format = "",
                       const char* features = "") {
  return {.vmm = vmm,
          .vmm_version = version,
          .accel = "kvm",
          .cpu = "Intel-6-85",
          .cpu_features = features,
          .snapshot_format = format};
}

TEST_CASE("an image wakes only on its own kind of CPU, and with a VMM that reads it") {
  const Platform host = platform_with("qemu", "7.2.9", "", "aa");
  CHECK(can_wake(host, platform_with("qemu", "7.2.1", "", "aa")));
  CHECK(can_wake(host, platform_with("qemu", "7.2.1")));
  CHECK_FALSE(can_wake(host, platform_with("qemu", "7.2.9", "", "bb")));
  CHECK_FALSE(can_wake(host, platform_with("qemu", "7.1.0", "", "aa")));
  CHECK_FALSE(can_wake(host, platform_with("firecracker", "7.2.9", "", "aa")));
  CHECK(can_wake(platform_with("firecracker", "1.17.0", "11.0.0"),
                 platform_with("firecracker", "1.16.1", "10.0.0")));
}

TEST_CASE("the installed Firecracker wakes an image if it reads the format, else the kept one") {
  struct Row {
    const char *booted, *booted_format, *installed, *installed_format;
    const char *wakes, *kept_afterwards;
  };
  const Row rows[] = {
      {"1.16.0", "10.0.0", "1.16.1", "10.0.0", "installed", "kept"},
      {"1.16.1", "10.0.0", "1.16.2", "11.0.0", "kept", "kept"},
      {"1.17.0", "11.0.0", "1.16.1", "10.0.0", "kept", "kept"},
      {"1.17.1", "11.1.0", "1.17.0", "11.0.0", "kept", "kept"},
      // Its next image would be too new for the kept one.
      {"1.17.0", "11.0.0", "1.17.1", "11.1.0", "installed", "installed"},
      // As 0.1.0 recorded them.
      {"1.16.0", "", "1.16.1", "10.0.0", "installed", "kept"},
      {"1.16.2", "", "1.16.2", "11.0.0", "installed", "kept"},
      {"1.16.2", "", "1.16.1", "10.0.0", "kept", "kept"},
  };
  for (const Row& row : rows) {
    CAPTURE(row.booted, row.booted_format, row.installed);
    const TemporaryFolder folder;
    const Path kept = folder.path / machine_file::kept_vmm;
    const FirecrackerInstall installed{
        .program = folder.path / "on-path",
        .platform = platform_with("firecracker", row.installed, row.installed_format)};
    replace_file(installed.program, "installed");
    replace_file(kept, "kept");
    write_manifest(folder.path,
                   {.platform = platform_with("firecracker", row.booted, row.booted_format)});

    refresh_kept_programs(installed, folder.path);
    CHECK(read_file(install_to_wake(installed, folder.path).program) == row.wakes);
    CHECK(read_file(kept) == row.kept_afterwards);
    CHECK(read_manifest(folder.path).platform.vmm_version ==
          (read_file(kept) == "kept" ? row.booted : row.installed));
    if (std::string_view(row.wakes) == "kept") {
      remove_path(kept);
      CHECK_THROWS_WITH(install_to_wake(installed, folder.path),
                        ContainsSubstring("cannot read it"));
    }
  }
}

TEST_CASE("the reaper removes a folder once the jail has gone, and not before") {
  const TemporaryFolder folder;
  const Path doomed = folder.path / "not UTF-8: \xff";
  make_folder(doomed / "inner");
  {
    const Jail jail({.enabled = false});
    jail.remove_with_server(doomed);
    CHECK(exists(doomed / "inner"));
  }
  CHECK(list_folder(folder.path).empty());
}

}  // namespace
}  // namespace airlock::testing
