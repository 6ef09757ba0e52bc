#include "tests/support/catch.hpp"

#include "service/files/file_tool_call.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

TEST_CASE("any name becomes text that JSON can hold, and comes back") {
  CHECK(path_from_bytes("é日\n😀") == "é日\n😀");
  Dice dice(1);
  std::vector<std::string> names{"\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe6\x97"};
  for (int count = 0; count < 5000; ++count) names.push_back(dice.bytes(6));
  for (std::string& name : names) {
    std::erase(name, '\0');
    REQUIRE(bytes_of_path(Json::parse(Json(path_from_bytes(name)).dump()).get<std::string>()) ==
            name);
  }
}

TEST_CASE("no text spells a NUL, or a second form of a slash") {
  for (const char* digits : {"", "8", "00", "2f", "-1", "zz"}) {
    CHECK(!bytes_of_path(std::string(1, '\0') + digits));
  }
}

TEST_CASE("a guest's listing of the wrong shape is a clean error") {
  CHECK(records_from<FileInfo>("{\"path\":\"/a\",\"later\":1}\n").at(0).path == "/a");
  std::string endless;
  for (int count = 0; count <= 100'000; ++count) endless += "{}\n";
  const std::vector<std::string> answers{
      "{}",   "\n", "[]\n", "{\"path\":1}\n", "{\"type\":\"door\"}\n", std::string(999, '[') + '\n',
      endless};
  for (const std::string& answer : answers) {
    CAPTURE(answer.substr(0, 20));
    CHECK(refusal_of([&] { return records_from<FileInfo>(answer); }) == "internal");
  }
}

}  // namespace
}  // namespace airlock::testing
