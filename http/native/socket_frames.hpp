#pragma once

#include "http/native/errors.hpp"
#include "http/transport/web_socket.hpp"

/// The JSON frames of a session's WebSocket.
namespace airlock::http::native {

/// A refusal that has a code of its own in an `error` frame.
class SocketRefusal : public Failure {
 public:
  SocketRefusal(const char* frame_code, Error error)
      : Failure(std::move(error)), frame_code_(frame_code) {}
  [[nodiscard]] const char* frame_code() const { return frame_code_; }

 private:
  const char* frame_code_;
};

inline std::string frame_text(const char* type, Json fields) {
  fields["type"] = type;
  return to_text(fields);
}

/// `seq` names the client's frame that was refused, if the connection goes on without it.
inline std::string error_frame(const char* code, const Error& error, const Json& seq = {}) {
  Json fields = describe_error(error, Plane::data);
  fields["code"] = code;
  if (!seq.is_null()) fields["seq"] = seq;
  return frame_text("error", std::move(fields));
}

inline std::string already_attached_frame() {
  return error_frame("already_attached", {Errc::conflict, "this socket is attached already"});
}

}  // namespace airlock::http::native
