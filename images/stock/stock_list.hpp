#pragma once

#include <span>

#include "events/template.hpp"

/// What each stock template consists of.
namespace airlock {

/// The template in which images are unpacked, pulled and built. It is never listed.
inline constexpr const char* builder_template = "_builder";
inline constexpr const char* docker_template = "docker-host";

struct StockRoot {
  const char* part;  ///< Its name in the image cache.
  const char* suite;
  const char* kind;  ///< Its name in the recipe.
};

/// A package of guest/, which is a layer of its own, so that a change to it leaves the large root
/// below as it is.
struct PythonLayer {
  const char* package = nullptr;
  std::string_view (*sources)() = nullptr;  ///< A tar archive.
};

struct Stock {
  std::string_view name;
  std::string_view tag;
  StockRoot root;
  const char* description;
  int memory_mib;
  PythonLayer layer;
  TemplateService (*service)() = nullptr;
  int disk_mib = 20 * 1024;

  /// As a user would write it.
  [[nodiscard]] std::string id() const {
    return tag == "latest" ? std::string(name) : std::string(name).append(":").append(tag);
  }
};

std::span<const Stock> stock_templates();

bool is_stock_name(std::string_view name);
/// Whether no tenant may take the name. A later stock name yields to a tenant's template, since
/// tenants may have used it first.
bool is_reserved_name(std::string_view name);
/// Such a service stays when a build sets others.
bool is_stock_service(const TemplateService& service);

}  // namespace airlock
