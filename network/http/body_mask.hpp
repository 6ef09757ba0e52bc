#pragma once

#include <functional>
#include <memory>

#include "network/http/masker.hpp"

namespace airlock::net {

/// Keeps secrets out of an answer's body. What it gives its sink is as long as what it has taken.
class BodyMask {
 public:
  using Sink = std::function<void(std::string_view)>;

  enum class Kind {
    whole,       ///< Its length is known, so nobody waits for a part of it.
    streamed,    ///< The guest may be waiting for what has come so far.
    web_socket,  ///< Messages, each of which is passed on as soon as it has ended.
    grpc,
    gzip,  ///< It cannot be changed, so a secret in it makes pass() throw.
  };

  /// `secrets` must outlive it.
  static std::unique_ptr<BodyMask> make(Kind kind, const SecretTexts& secrets);
  BodyMask() = default;
  BodyMask(const BodyMask&) = delete;
  BodyMask& operator=(const BodyMask&) = delete;
  virtual ~BodyMask() = default;

  /// Gives `sink` what can be sent now.
  virtual void pass(std::string_view bytes, const Sink& sink) = 0;
  /// Gives it what is held back. Call it at the body's end, or if awaits_silence() and that has
  /// come.
  virtual void release(const Sink& sink) = 0;
  [[nodiscard]] virtual bool awaits_silence() const { return false; }
};

}  // namespace airlock::net
