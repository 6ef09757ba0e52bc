#include "events/pending_fact.hpp"

#include "tests/support/catch.hpp"

#include "events/access.hpp"
#include "events/idempotency.hpp"
#include "events/operation.hpp"
#include "events/sandbox.hpp"
#include "events/secret.hpp"
#include "events/session.hpp"
#include "events/template.hpp"
#include "events/warm_pool.hpp"

namespace airlock::testing {
namespace {

/// Gives every optional a value and every container two items, so that all types are written.
template <class Value>
void fill_every_field(Value& value) {
  if constexpr (std::same_as<Value, std::string>) {
    value = "a \"é\"\n\xff";
  } else if constexpr (std::same_as<Value, Json>) {
    value = {{"b", 1.5}, {"a", {1, nullptr}}};
  } else if constexpr (std::is_arithmetic_v<Value>) {
    value = static_cast<Value>(-1);
  } else if constexpr (boost::describe::has_describe_members<Value>::value) {
    boost::mp11::mp_for_each<FieldsOf<Value>>(
        [&](auto field) { fill_every_field(value.*field.pointer); });
  } else if constexpr (requires { value.has_value(); }) {
    fill_every_field(value.emplace());
  } else if constexpr (requires { typename Value::mapped_type; }) {
    typename Value::key_type key{};
    fill_every_field(value[key]);
    fill_every_field(key);
    fill_every_field(value[key]);
  } else if constexpr (requires { value.emplace_back(); }) {
    value.resize(2);
    fill_every_field(value.back());
  }
}

TEST_CASE("every fact is written as its Json tree would be") {
  using namespace boost::mp11;
  using Facts = mp_append<mp_list<>, Sandbox::Fact, Session::Fact, Operation::Fact,
                          IdempotencyKey::Fact, Tenant::Fact, ApiToken::Fact, TemplateRecord::Fact,
                          PoolSetting::Fact, Secret::Fact>;
  mp_for_each<Facts>([](auto fact) {
    for (int round = 0; round < 2; ++round, fill_every_field(fact)) {
      std::string text;
      append_json(text, fact);
      CHECK(text == to_text(fact));
    }
  });
}

}  // namespace
}  // namespace airlock::testing
