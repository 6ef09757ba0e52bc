#include "guest/agent/kernel_types.hpp"

#include <fcntl.h>
#include <linux/btf.h>
#include <unistd.h>

#include <filesystem>
#include <span>
#include <stdexcept>

#include "guest/agent/posix.hpp"

namespace airlock::guest {
namespace {

constexpr const char* kernel_types_path = "/sys/kernel/btf/vmlinux";

// The size of the data after a type's header, as in the kernel's Documentation/bpf/btf.rst.
std::size_t bytes_after(const btf_type& type) {
  const std::size_t count = BTF_INFO_VLEN(type.info);
  switch (BTF_INFO_KIND(type.info)) {
    case BTF_KIND_INT:
    case BTF_KIND_VAR:
    case BTF_KIND_DECL_TAG: return sizeof(std::uint32_t);
    case BTF_KIND_ARRAY: return sizeof(btf_array);
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION: return count * sizeof(btf_member);
    case BTF_KIND_ENUM: return count * sizeof(btf_enum);
    case BTF_KIND_ENUM64: return count * sizeof(btf_enum64);
    case BTF_KIND_FUNC_PROTO: return count * sizeof(btf_param);
    case BTF_KIND_DATASEC: return count * sizeof(btf_var_secinfo);
    default: return 0;
  }
}

// BTF is validated, since root in the guest can mount any file over it.
void require_well_formed(bool holds) {
  if (!holds) throw std::runtime_error("BTF is malformed");
}

}  // namespace

KernelTypes::KernelTypes() : bytes_(std::filesystem::file_size(kernel_types_path), 0) {
  const Descriptor file = open_file(kernel_types_path, O_RDONLY);
  for (std::size_t done = 0; done < bytes_.size();) {
    const ssize_t count = read(file.number(), bytes_.data() + done, bytes_.size() - done);
    if (check(count, "read", kernel_types_path) == 0) throw std::runtime_error("BTF is cut short");
    done += count;
  }
  require_well_formed(bytes_.size() >= sizeof(btf_header));
  const auto& header = *reinterpret_cast<const btf_header*>(bytes_.data());
  const std::string_view body = std::string_view(bytes_).substr(header.hdr_len);
  names_ = body.substr(header.str_off, header.str_len);
  const std::string_view types = body.substr(header.type_off, header.type_len);
  require_well_formed((header.hdr_len + header.type_off) % alignof(btf_type) == 0);
  types_.reserve(types.size() / sizeof(btf_type));
  for (std::size_t place = 0; place < types.size();) {
    require_well_formed(types.size() - place >= sizeof(btf_type));
    types_.push_back(reinterpret_cast<const btf_type*>(&types[place]));
    place += sizeof(btf_type) + bytes_after(*types_.back());
    require_well_formed(place <= types.size());
  }
}

std::uint32_t KernelTypes::id_of_typedef(std::string_view name) const {
  return find(BTF_KIND_TYPEDEF, name);
}

std::int16_t KernelTypes::offset_of(std::string_view structure, std::string_view member) const {
  const btf_type* type = types_[find(BTF_KIND_STRUCT, structure) - 1];
  const auto* members = reinterpret_cast<const btf_member*>(type + 1);
  for (const btf_member& candidate : std::span(members, BTF_INFO_VLEN(type->info))) {
    if (is_named(candidate.name_off, member)) {
      return static_cast<std::int16_t>(BTF_MEMBER_BIT_OFFSET(candidate.offset) / 8);
    }
  }
  throw std::runtime_error(std::string("the kernel has no member ").append(member));
}

std::uint32_t KernelTypes::find(unsigned kind, std::string_view name) const {
  for (std::uint32_t place = 0; place < types_.size(); ++place) {
    const btf_type& type = *types_[place];
    if (BTF_INFO_KIND(type.info) == kind && is_named(type.name_off, name)) return place + 1;
  }
  throw std::runtime_error(std::string("the kernel has no type ").append(name));
}

bool KernelTypes::is_named(std::uint32_t name_offset, std::string_view name) const {
  return names_.at(name_offset) == name.front() && name == &names_[name_offset];
}

}  // namespace airlock::guest
