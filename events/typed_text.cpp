#include "events/typed_text.hpp"

#include "base/crypto.hpp"
#include "events/session.hpp"

namespace airlock {

// A refusal quotes the program or the folder that it could not use.
bool may_have_typed_text(const Event& event) {
  return event.type == SessionCreated::type || event.type == SessionFailed::type ||
         event.type == SessionDeferred::type;
}

std::string take_typed_text(Event& event, std::string_view salt) {
  const bool is_command = event.type == SessionCreated::type;
  Json& holder = event.data.at(is_command ? "command" : "error");
  if (is_command && holder.at("argv").empty()) return "";
  Json text{{"salt", to_hex(salt)}};
  for (const char* name : {"argv", "cwd", "message"}) {
    if (!holder.contains(name)) continue;
    text[name] = std::move(holder[name]);
    holder.erase(name);
  }
  return to_text(text);
}

void restore_typed_text(Event& event, std::string_view text) {
  const bool is_command = event.type == SessionCreated::type;
  Json& holder = event.data.at(is_command ? "command" : "error");
  if (!text.empty()) {
    holder.update(Json::parse(text));
    holder.erase("salt");
  } else if (is_command) {
    holder.update({{"argv", Json::array({redacted_text})}, {"cwd", nullptr}});
  } else {
    holder["message"] = redacted_text;
  }
}

}  // namespace airlock
