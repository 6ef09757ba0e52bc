#pragma once

#include "events/template.hpp"

/// A template build as a list of steps: the common form of a Dockerfile and a recipe.
namespace airlock {

/// The words of each kind. Those marked * are expanded as in a Dockerfile: see words.hpp.
///   run: an argv            shell_run: a command     shell: the argv that a command follows
///   env*, argument*: names and values in turn        user*, workdir*: one
///   copy*: patterns in the tar archive `blob`, and the destination
///   add*: the same, but a tar archive among the files is unpacked
///   write*: the destination of `blob`, or else of `content_base64`
///   services: none. They replace the earlier ones, unless they are only ready checks
///   remark: none
BOOST_DEFINE_ENUM_CLASS(StepKind, run, shell_run, shell, env, argument, user, workdir, copy, add,
                        write, services, remark)

struct BuildStep {
  StepKind kind{};
  std::string title;  ///< For the log, so it holds no value of a variable.
  std::vector<std::string> words;
  std::string user;  ///< Who runs it or owns its files. If empty, the current user or root.
  std::optional<int> mode;
  std::string blob;
  std::string content_base64;
  std::vector<TemplateService> services;
  bool ignores_cache = false;  ///< If set, all later steps ignore the cache too.
};
BOOST_DESCRIBE_STRUCT(BuildStep, (),
                      (kind, title, words, user, mode, blob, content_base64, services,
                       ignores_cache))

/// What a build starts from. `named` is a template of that name and tag, or else a registry image.
BOOST_DEFINE_ENUM_CLASS(OriginKind, nothing, release, registry, archive, named)

struct BuildOrigin {
  OriginKind kind{};
  std::string reference;  ///< For an archive, its blob.
};
BOOST_DESCRIBE_STRUCT(BuildOrigin, (), (kind, reference))

struct RegistryAccess {
  std::string username;
  std::string password;
  std::vector<std::string> mirrors;
  bool insecure = false;      ///< Allows plain HTTP, and any certificate.
  bool is_permitted = false;  ///< Set by the server: whether the caller may use registries.
};
BOOST_DESCRIBE_STRUCT(RegistryAccess, (), (username, password, mirrors, insecure, is_permitted))

/// Whose conventions a build follows. Under `e2b`, a foreign image gains the account `user`, which
/// becomes the current one; steps with no working directory start in the current user's home; and
/// that user owns copied files, and is created if missing.
BOOST_DEFINE_ENUM_CLASS(BuildRules, docker, e2b)

/// All that a template build needs. It can hold secrets, so it is never stored.
struct BuildPlan {
  BuildOrigin origin;
  RegistryAccess registry;
  std::vector<BuildStep> steps;
  RequestedSize size;     ///< Of the build's sandbox, and the release's default size.
  NetworkPolicy network;  ///< Of the build's sandbox.
  bool ignores_cache = false;
  BuildRules rules = BuildRules::docker;
  int disk_mib_min = 1;
  std::vector<AttachedSecret> secrets;  ///< For the steps alone.
};
BOOST_DESCRIBE_STRUCT(BuildPlan, (),
                      (origin, registry, steps, size, network, ignores_cache, rules, disk_mib_min,
                       secrets))

inline constexpr std::size_t build_steps_max = 500;
inline constexpr std::int64_t layer_bytes_max = std::int64_t{32} << 30;

}  // namespace airlock
