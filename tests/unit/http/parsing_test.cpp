#include "tests/support/catch.hpp"

#include "base/crypto.hpp"
#include "base/json_text.hpp"
#include "base/time_text.hpp"
#include "base/untrusted_json.hpp"
#include "cli/flags/config_file.hpp"
#include "events/ids.hpp"
#include "events/sandbox.hpp"
#include "http/field.hpp"
#include "http/ports/port_redirects.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

TEST_CASE("a redirect stays below its port, whatever a client takes for a slash") {
  const auto confined = [](const std::string& location) {
    return http::confine_redirect(location, {.headers = {{"host", "h"}}},
                                  {.prefix = "/proxy", .target = "/"}, true);
  };
  CHECK(confined("/a%2fb/../c") == "/proxy/a%2fb/../c");
  for (const char* location : {"/a%2fb/../../c", "a%5Cb/../../c", "/a\\b/../../c", "/..%2fc",
                               "http://h/proxy/a%2fb/../../c"}) {
    CAPTURE(location);
    CHECK(refusal_of([&] { return confined(location); }) == "operation_failed");
  }
}

TEST_CASE("a time is read as people and clients write it") {
  for (const char* text :
       {"2030-01-31T00:00:00Z", "2030-01-31", " 2030-01-31 00:00 ", "2030-01-31t01:30:00+01:30",
        "2030-01-30T23:00:00.000000-0100", "2030-01-30T23:59:59.9991z"}) {
    CAPTURE(text);
    CHECK(format_instant(parse_time(text)) == "2030-01-31T00:00:00.000Z");
  }
  for (const char* text :
       {"", "2030-02-30", "2030-01-31T", "2030-01-31T25:00", "2030-01-31T10:00 PM", "31/01/2030"}) {
    CAPTURE(text);
    CHECK(refusal_of([&] { return parse_time(text); }) == "invalid_request");
  }
}

TEST_CASE("durations are exact, and round up to a millisecond") {
  const auto [text, milliseconds] =
      GENERATE(Catch::Generators::table<const char*, long>({{"30s", 30'000},
                                                            {"1.5m", 90'000},
                                                            {"0.1s", 100},
                                                            {"1.1h", 3'960'000},
                                                            {"0.0001s", 1},
                                                            {"007s", 7000},
                                                            {"999999999d", 86'399'999'913'600'000},
                                                            {"1.000000000000000000001s", 1001},
                                                            {"0s", -1},
                                                            {"0.0s", -1},
                                                            {".5s", -1},
                                                            {"5.s", -1},
                                                            {"+5s", -1},
                                                            {"1e3s", -1},
                                                            {"s", -1},
                                                            {"5 s", -1},
                                                            {"5S", -1},
                                                            {"1.2.3s", -1},
                                                            {"1.0000000000000000000001s", -1}}));
  CAPTURE(text);
  CHECK(http::parse_duration(text).value_or(Duration(-1)).count() == milliseconds);
}

TEST_CASE("base64 comes back as it went, and only in its one form") {
  Dice dice(1);
  for (std::size_t size = 0; size < 50; ++size) {
    const std::string bytes = dice.bytes(size);
    CHECK(from_base64(to_base64(bytes)) == bytes);
  }
  CHECK(to_base64("\xfb\xff") == "+/8=");
  for (const char* text :
       {"A", "AAA", "A===", "AA=A", "AA==AAAA", "    AAAA", "AAAA\n\n\n\n", "-_8=", "AAAA----"}) {
    CAPTURE(text);
    CHECK_FALSE(from_base64(text).has_value());
  }
}

TEST_CASE("untrusted JSON is limited in depth, and never quoted") {
  const auto nested = [](std::size_t depth) {
    return std::string(depth, '[') + std::string(depth, ']');
  };
  CHECK(parse_untrusted_json(nested(json_depth_max)).is_array());
  CHECK_THROWS_WITH(parse_untrusted_json(nested(json_depth_max + 1)), ContainsSubstring("nested"));
  CHECK_THROWS_WITH(parse_untrusted_json(R"({"KEY": "hunter2)"), !ContainsSubstring("hunter2"));
  CHECK_THROWS_AS(parse_untrusted_json(std::string("{}\0{", 4)), Failure);
}

TEST_CASE("every kind of value counts towards the limit of untrusted JSON") {
  const char* text = R"([null, true, -1, 1, 0.5, "a", {}, []])";
  CHECK(parse_untrusted_json(text, 9) == Json::parse(text));
  CHECK_THROWS_WITH(parse_untrusted_json(text, 8), ContainsSubstring("at most 8 values"));
}

#ifdef __clang__  // g++ has no flag that defines these casts.
TEST_CASE("a JSON number beyond an integer's range is read as the nearest that fits") {
  const Json huge = parse_untrusted_json("1e99");
  CHECK(huge.get<int>() == INT32_MAX);
  CHECK(huge.get<std::int64_t>() == INT64_MAX);
  CHECK(huge.get<std::uint64_t>() == UINT64_MAX);
  const Json negative = parse_untrusted_json("-1e99");
  CHECK(negative.get<int>() == INT32_MIN);
  CHECK(negative.get<std::uint64_t>() == 0);
}
#endif

TEST_CASE("ids carry their time and their sandbox's routing key") {
  const std::string sandbox = make_id(id_prefix::sandbox, some_time, random_bytes);
  const std::string session = make_id_within(sandbox, id_prefix::process, some_time, random_bytes);
  CHECK(sandbox.starts_with("sbx_018bcfe5-6800-7"));
  CHECK(is_id(session, id_prefix::process));
  CHECK_FALSE(is_id(session, id_prefix::sandbox));
  CHECK(routing_key(session) == routing_key(sandbox));
  CHECK(hex_digits_of(session) != hex_digits_of(sandbox));
}

TEST_CASE("times are written and read in one form") {
  CHECK(format_instant(some_time + Duration(7)) == "2023-11-14T22:13:20.007Z");
  CHECK(parse_instant("2023-11-14T22:13:20.007Z") == some_time + Duration(7));
  CHECK_THROWS_AS(parse_instant("2023-11-14T22:13:20Z"), Failure);
}

TEST_CASE("a configuration file reads the same however it was typed and saved") {
  const TemporaryFolder folder;
  const auto read = [&](std::string_view text) {
    replace_file(folder.path / "airlock.toml", text);
    const auto settings = cli::read_config_file(folder.path / "airlock.toml");
    return std::map(settings.begin(), settings.end());
  };
  const std::map<std::string, std::string> expected{{"data-dir", "/a #1, b"}, {"warm", "4"}};
  CHECK(read("data-dir = \"/a #1, b\"\nwarm = 4\n") == expected);
  CHECK(read("\xef\xbb\xbf\r\n  Data_Dir='/a #1, b'  # here\r\n\r\n\tWARM\t=\t4") == expected);
  CHECK_THROWS_WITH(read("warm = 1\nWarm = 2"), ContainsSubstring("set twice"));
  CHECK_THROWS_WITH(read("warm = 1\nvmm = qemu"), ContainsSubstring("line 2"));
  CHECK_THROWS_WITH(read("[serve]\nwarm = 1"), ContainsSubstring("outside any table"));
  for (const char* table : {"[[[a", "[=]", "[.a]", "a = é"}) {
    CHECK_THROWS_WITH(read(table), ContainsSubstring("line 1"));
  }
  std::string deep_key = "a";
  for (int depth = 1; depth <= 200'000; ++depth) {
    deep_key += ".a";
    if (depth == 8192)
      CHECK_THROWS_WITH(read(deep_key + "=1"), ContainsSubstring("outside any table"));
  }
  CHECK_THROWS_WITH(read(deep_key + "=1"), ContainsSubstring("cannot be nested"));
}

TEST_CASE("JSON that is written directly reads as the tree's does") {
  const std::uint64_t seed = GENERATE(range(1, 30));
  CAPTURE(seed);
  Dice dice(seed);
  Sandbox sandbox{.id = dice.bytes(dice.below(4)), .tenant = "a\"b\\[", .step = UINT64_MAX};
  sandbox.spec.env_names = {"[", "", dice.bytes(9)};
  sandbox.spec.metadata = {
      {"a", {1U, -1, 0.5, nullptr, true, Json::array()}}, {"\"{", Json::object()}, {"é", "\n"}};
  sandbox.spec.size.vcpu = -1;
  sandbox.created_at = Instant(Duration(dice.below(250'000'000'000'000)));
  const Json written = Json::parse(JsonObject()
                                       .add("id", sandbox.id)
                                       .add("tenant", sandbox.tenant)
                                       .add("step", sandbox.step)
                                       .add("phase", sandbox.phase)
                                       .add("spec", sandbox.spec)
                                       .add("created_at", sandbox.created_at)
                                       .text());
  const Json tree = Json::parse(to_text(sandbox));
  for (const auto& [name, value] : written.items()) CHECK(value == tree.at(name));
  CHECK(written.at("created_at").get<Instant>() == sandbox.created_at);
}

TEST_CASE("a keyed hash depends on nothing that the thread has hashed before") {
  // RFC 4231's second case.
  const auto known = [] { return to_hex(hmac_sha256("Jefe", "what do ya want for nothing?")); };
  const std::string keyless = hmac_sha256({}, "text");
  CHECK(known() == "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
  CHECK(hmac_sha256({}, "text") == keyless);
}

}  // namespace
}  // namespace airlock::testing
