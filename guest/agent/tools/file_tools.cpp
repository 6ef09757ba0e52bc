#include "guest/agent/tools/tool.hpp"

namespace airlock::guest {

ToolTable file_tools() { return {}; }

}  // namespace airlock::guest
