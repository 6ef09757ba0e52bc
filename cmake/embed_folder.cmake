# Writes `source`, a C++ file that holds the bytes of `files`, which are in `folder`.
# See airlock_embed_folder().
set(branches "")
foreach(file ${files})
  file(READ ${folder}/${file} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND branches "  if (path == \"${file}\") return \"${escaped}\"sv;\n")
endforeach()
file(WRITE ${source} "#include <optional>
#include <string_view>
#pragma GCC diagnostic ignored \"-Woverlength-strings\"
namespace airlock::embedded {
std::optional<std::string_view> ${name}(std::string_view path) {
  using namespace std::string_view_literals;
${branches}  return std::nullopt;
}
}
")
