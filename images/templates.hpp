#pragma once

#include <map>
#include "base/async.hpp"
#include "base/files.hpp"
#include "base/time.hpp"
#include "events/machine.hpp"
#include "events/network_policy.hpp"

namespace airlock {

inline constexpr const char* default_template = "seed:latest";

/// `name`, `name:tag` or `name@sha256:<digits>`.
struct TemplateReference {
  std::string name;
  std::string tag = "latest";
  std::string digest_prefix;  ///< With its `sha256:`. If set, the tag does not count.
  std::string tenant;         ///< Whose template is meant. A stock one is everybody's.

  /// Throws `invalid_request`.
  static TemplateReference parse(std::string_view text, std::string tenant = {});

  [[nodiscard]] std::string text() const {
    return digest_prefix.empty() ? name + ':' + tag : name + '@' + digest_prefix;
  }
};

struct BaseSnapshot {
  MachineSize size;
  std::string key;
};

/// One immutable build of a template.
struct Release {
  std::string name;
  std::string tag;
  std::string description;
  std::string digest;
  MachineSize default_size;
  std::string user;
  Instant built_at;
  std::uint64_t root_bytes = 0;
  std::vector<BaseSnapshot> snapshots;
  std::optional<NetworkPolicy> network;
  std::string tenant;  ///< Who has found it. Empty for a stock one.
};

struct PackageUpdate {
  std::string package;
  std::string installed;
  std::string available;
};
BOOST_DESCRIBE_STRUCT(PackageUpdate, (), (package, installed, available))

/// By part: `kernel`, or the first stock template that has the root. Empty lists are included.
using StockUpdates = std::map<std::string, std::vector<PackageUpdate>>;

class TemplateCatalog;

/// The templates that sandboxes are made from. For the I/O thread only.
class Templates {
 public:
  using Hold = SharedGuard<Templates>;

  virtual ~Templates() = default;

  /// Builds the template if need be, which can take minutes.
  /// Throws `not_found` for an unknown name, and `failed_precondition` for an unknown release.
  virtual Task<Release> resolve(TemplateReference reference) = 0;

  /// The folder of an image of the booted release, made on first use.
  virtual Task<Path> base_image(Release release, MachineSize size) = 0;

  /// Those that have been built, of the stock templates and the tenant's own.
  [[nodiscard]] virtual std::vector<Release> releases(const std::string& tenant) const = 0;

  /// Keeps the releases' files, even of deleted ones, and the base snapshots of all templates of
  /// that name.
  [[nodiscard]] virtual Hold hold(const std::string& /*name*/) { return {}; }

  /// Null if users can build none of these.
  virtual TemplateCatalog* catalog() { return nullptr; }
};

}  // namespace airlock
