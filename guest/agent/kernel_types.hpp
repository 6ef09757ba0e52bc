#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

struct btf_type;

namespace airlock::guest {

/// The running kernel's description of its own types (BTF). It takes some MiB, so drop it soon.
/// A name that the kernel lacks throws.
class KernelTypes {
 public:
  KernelTypes();

  std::uint32_t id_of_typedef(std::string_view name) const;
  std::int16_t offset_of(std::string_view structure, std::string_view member) const;

 private:
  std::uint32_t find(unsigned kind, std::string_view name) const;
  bool is_named(std::uint32_t name_offset, std::string_view name) const;

  std::string bytes_;
  std::string_view names_;
  std::vector<const btf_type*> types_;  ///< Ids begin at 1.
};

}  // namespace airlock::guest
