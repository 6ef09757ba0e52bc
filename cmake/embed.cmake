# Writes `source`, a C++ file that holds the bytes of `file`. See airlock_embed().
file(READ ${file} digits HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
file(WRITE ${source} "#include <string_view>
#pragma GCC diagnostic ignored \"-Woverlength-strings\"
namespace airlock::embedded {
std::string_view ${name}() {
  static constexpr char bytes[] = \"${escaped}\";
  return {bytes, sizeof bytes - 1};
}
}
")
