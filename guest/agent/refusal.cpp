#include "guest/agent/refusal.hpp"

#include <cerrno>
#include <new>
#include <system_error>

namespace airlock::guest {

const char* code_for_errno(int error) {
  switch (error) {
    case EAGAIN:
    case EMFILE:
    case ENFILE:
    case ENOMEM: return "exhausted";
    case EDQUOT:
    case ENOSPC: return "disk_full";
    case E2BIG:
    case EINVAL:
    case ENAMETOOLONG: return "invalid";
    default: return "internal";
  }
}

protocol::Refusal refusal_for(const std::exception& error) {
  if (const auto* refused = dynamic_cast<const Refused*>(&error)) {
    return {refused->code, error.what()};
  }
  if (const auto* failure = dynamic_cast<const std::system_error*>(&error)) {
    return {code_for_errno(failure->code().value()), error.what()};
  }
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return {"exhausted", "the guest is out of memory"};
  }
  // The parser's own message quotes the request, which may hold a secret.
  if (dynamic_cast<const nlohmann::json::parse_error*>(&error) != nullptr) {
    return {"invalid", "the request is not JSON"};
  }
  if (dynamic_cast<const nlohmann::json::exception*>(&error) != nullptr) {
    return {"invalid", error.what()};
  }
  return {"internal", error.what()};
}

protocol::Refusal tool_refusal_for(const std::exception& error) {
  // A long message is cut in the middle, since an archive's names come first and the reason last.
  constexpr std::size_t shown_max = 1024;
  protocol::Refusal refusal = refusal_for(error);
  if (refusal.message.size() > 2 * shown_max) {
    refusal.message.replace(shown_max, refusal.message.size() - 2 * shown_max, "...");
  }
  if (dynamic_cast<const std::invalid_argument*>(&error) != nullptr) refusal.code = "invalid";
  const auto* failure = dynamic_cast<const std::system_error*>(&error);
  switch (failure != nullptr ? failure->code().value() : 0) {
    case ENOENT: refusal.code = "not_found"; break;
    case EACCES:
    case EPERM:
    case EROFS: refusal.code = "forbidden"; break;
    case EBUSY:
    case EEXIST:
    case ENOTEMPTY:
    case ETXTBSY: refusal.code = "conflict"; break;
    case EFBIG:
    case EISDIR:
    case ELOOP:
    case ENOTDIR:
    case EXDEV: refusal.code = "invalid"; break;
    default: break;
  }
  return refusal;
}

std::string in_quotes(std::string_view name) {
  constexpr std::size_t shown_max = 512;
  return "'" + std::string(name.substr(0, shown_max)) + (name.size() > shown_max ? "...'" : "'");
}

}  // namespace airlock::guest
