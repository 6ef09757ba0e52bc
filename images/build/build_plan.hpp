#pragma once

#include "events/template.hpp"

/// A template build: an origin, and the steps that Airlock itself takes after it.
namespace airlock {

/// The words of each kind:
///   run: an argv             shell_run: a command        user, workdir: one
///   env: names and values in turn. Under E2B's rules, the values are expanded: see words.hpp
///   copy: a file or a folder in the tar archive `blob`, and the destination
///   write: the destination of `blob`, or else of `content_base64`
///   services: none. They replace the earlier ones, unless they are only ready checks
///   entrypoint: none. Its one service, which has no command, gets the image's
///   systemd: none
BOOST_DEFINE_ENUM_CLASS(StepKind, run, shell_run, env, user, workdir, copy, write, services,
                        entrypoint, systemd)

struct BuildStep {
  StepKind kind{};
  std::string title;  ///< For the log, so it holds no value of a variable.
  std::vector<std::string> words;
  std::string user;  ///< Who runs it or owns its files. If empty, the current user or root.
  std::optional<int> mode;
  std::string blob;
  std::string blob_key;  ///< Stands for the blob in the cache, if the client has named one.
  std::string content_base64;
  std::vector<TemplateService> services;
  bool ignores_cache = false;  ///< If set, all later steps ignore the cache too.
};
BOOST_DESCRIBE_STRUCT(BuildStep, (),
                      (kind, title, words, user, mode, blob, blob_key, content_base64, services,
                       ignores_cache))

/// What a build starts from.
BOOST_DEFINE_ENUM_CLASS(OriginKind, release, registry, archive, dockerfile, compose)

struct BuildOrigin {
  OriginKind kind{};
  /// A name, a Dockerfile's text, or the path of a Compose file in the blob.
  std::string reference;
  std::string blob;  ///< An image's archive, or the context, which may be empty.
  /// Stands for the context in the cache. A client can thus leave the files' times out.
  std::string blob_key;
  Variables arguments;
  std::string target;
  Variables secrets;  ///< For `RUN --mount=type=secret`.
};
BOOST_DESCRIBE_STRUCT(BuildOrigin, (),
                      (kind, reference, blob, blob_key, arguments, target, secrets))

struct RegistryAccess {
  std::string username;
  std::string password;
  std::vector<std::string> mirrors;
  bool insecure = false;  ///< Allows plain HTTP, and any certificate.
  /// Set by the server: whether a pull has the host's logins, settings and private registries.
  bool is_operators = false;
};
BOOST_DESCRIBE_STRUCT(RegistryAccess, (), (username, password, mirrors, insecure, is_operators))

/// Whose conventions a build follows. Under `e2b`, a foreign image gains the account `user`, which
/// becomes the current one; steps with no working directory start in the current user's home; that
/// user owns copied files, and is created if missing; and the template boots systemd.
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
