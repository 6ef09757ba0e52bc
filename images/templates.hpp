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
  std::string digest_prefix;  ///< Includes `sha256:`. If set, the tag is ignored.
  std::string tenant;         ///< The tenant whose template is meant, unless it is a stock one.

  /// Throws `invalid_request` if `text` has none of the three forms.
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
  std::string tenant;  ///< The tenant that resolved it. Empty for a stock template.
};

struct PackageUpdate {
  std::string package;
  std::string installed;
  std::string available;
};
BOOST_DESCRIBE_STRUCT(PackageUpdate, (), (package, installed, available))

/// Updates by part: `kernel`, or the first stock template with that root. A list may be empty.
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

  /// Returns the folder of the release's base snapshot for `size`, which is made on first use.
  virtual Task<Path> base_image(Release release, MachineSize size) = 0;

  /// The releases that have been built, of the stock templates and of the tenant's own.
  [[nodiscard]] virtual std::vector<Release> releases(const std::string& tenant) const = 0;

  /// Until the result is dropped, keeps the files and base snapshots of all templates of that name,
  /// even of deleted releases.
  [[nodiscard]] virtual Hold hold(const std::string& /*name*/) { return {}; }

  /// The catalog of user-built templates, or null if this implementation has none.
  virtual TemplateCatalog* catalog() { return nullptr; }
};

}  // namespace airlock
