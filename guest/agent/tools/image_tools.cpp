#include "guest/agent/tools/tool.hpp"

namespace airlock::guest {

ToolTable image_tools() { return {}; }

}  // namespace airlock::guest
