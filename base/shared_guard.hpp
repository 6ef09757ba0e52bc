#pragma once

#include <concepts>
#include <memory>

namespace airlock {

/// A copyable RAII guard that holds a resource until its last copy is dropped. `Owner` tags it with
/// the class that hands it out, so that guards of different kinds are different types.
template <class Owner>
class SharedGuard {
 public:
  SharedGuard() = default;

  /// Keeps `kept` alive.
  explicit SharedGuard(std::shared_ptr<void> kept) : kept_(std::move(kept)) {}

  /// Calls `release`, which must not throw, when the last copy is dropped.
  template <std::invocable Release>
  explicit SharedGuard(Release release)
      : kept_(std::make_shared<Releaser<Release>>(std::move(release))) {}

  explicit operator bool() const { return kept_ != nullptr; }
  bool operator==(const SharedGuard&) const = default;
  void reset() { kept_.reset(); }

 private:
  template <class Release>
  struct Releaser {
    explicit Releaser(Release given) : release(std::move(given)) {}
    Releaser(const Releaser&) = delete;
    Releaser& operator=(const Releaser&) = delete;
    ~Releaser() { release(); }  // NOLINT(bugprone-exception-escape): `release` must not throw.

    Release release;
  };

  std::shared_ptr<void> kept_;
};

/// Calls a function when the scope ends, also by an exception.
using ScopeExit = SharedGuard<void>;

}  // namespace airlock
