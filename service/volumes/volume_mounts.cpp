#include "service/volumes/volume_mounts.hpp"

#include <fmt/core.h>

#include "service/access/access_records.hpp"
#include "service/access/tenant_requests.hpp"

namespace airlock {
namespace {

constexpr std::size_t mounts_max = 16;

[[noreturn]] void refuse_mounts(const std::string& message) {
  throw Failure(Errc::invalid_request, message, {{"field", "volumes"}});
}

bool is_at_or_below(const std::string& path, const std::string& folder) {
  return path == folder || path.starts_with(folder + '/');
}

std::string normal_mount_path(const std::string& given) {
  std::string path = Path(given).lexically_normal();
  if (path.ends_with('/')) path.pop_back();
  if (!path.starts_with('/')) refuse_mounts("a volume's path must be absolute, and not /");
  for (const char* own : {"/dev", "/proc", "/sys"}) {
    if (is_at_or_below(path, own)) refuse_mounts(fmt::format("no volume may be in {}", own));
  }
  return path;
}

}  // namespace

Task<Volume> find_volume(const Services& services, std::string tenant, std::string reference) {
  const auto find = [&] { return services.tenants.settings_of(tenant).volume(reference); };
  if (find() == nullptr) co_await services.access.tenant_entities().catch_up();
  if (const Volume* volume = find()) co_return *volume;
  throw Failure(Errc::not_found, is_access_name(reference, "-_.")
                                     ? "there is no volume " + reference
                                     : std::string("there is no such volume"));
}

Task<std::vector<VolumeMount>> resolve_mounts(const Services& services, std::string tenant,
                                              std::vector<VolumeMount> mounts) {
  std::vector<VolumeMount> resolved;
  if (mounts.empty()) co_return resolved;
  if (mounts.size() > mounts_max)
    refuse_mounts(fmt::format("a sandbox may mount {} volumes", mounts_max));
  if (const std::optional<std::string> obstacle = services.vmm.why_no_network()) {
    throw Failure(
        Errc::failed_precondition,
        "a mount needs a network device, and this server's guests have none: " + *obstacle);
  }
  for (const VolumeMount& asked : mounts) {
    const std::string path = normal_mount_path(asked.path);
    Volume volume;
    try {
      volume = co_await find_volume(services, tenant, asked.volume);
    } catch (const Failure& failure) {
      if (failure.code() != Errc::not_found || asked.name.empty()) throw;
      throw Failure(Errc::failed_precondition,
                    "the snapshot mounts the volume " + asked.name +
                        ", which has been removed; give other volumes, or --no-volumes, which is "
                        "\"volumes\": [] in the API");
    }
    for (const VolumeMount& other : resolved) {
      if (other.volume == volume.id) refuse_mounts("the volume " + volume.name + " is given twice");
      if (is_at_or_below(path, other.path) || is_at_or_below(other.path, path))
        refuse_mounts("no volume may be at or below the path of another");
    }
    resolved.push_back({volume.id, path, asked.is_read_only, volume.name, volume.port});
  }
  co_return resolved;
}

}  // namespace airlock
