#pragma once

#include <optional>
#include <string>

/// How E2B's API spells the core's ids and templates.
namespace airlock::http::e2b {

/// The core's id for one that E2B's API shows as 32 hex digits. The core's own form is taken too.
/// Throws `not_found` for any other text.
std::string core_sandbox_id(std::string_view text);

/// A template's id is its name. E2B's implied tag, `default`, is the core's `latest`.
struct TemplateName {
  std::string name;
  std::string tag;  ///< As the core spells it.

  /// Takes `name` or `name:tag`. Throws `invalid_request`.
  static TemplateName parse(std::string_view text);

  [[nodiscard]] std::string reference() const { return name + ':' + tag; }
};

std::string core_tag(const std::string& shown);
std::string shown_tag(const std::string& core);

}  // namespace airlock::http::e2b
