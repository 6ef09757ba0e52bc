#include "projections/packing.hpp"

#include <cereal/archives/binary.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

#include <cereal/types/map.hpp>
#include "base/crypto.hpp"
#include "events/access.hpp"
#include "events/idempotency.hpp"
#include "events/log/key_value.hpp"
#include "events/operation.hpp"
#include "events/sandbox.hpp"
#include "events/secret.hpp"
#include "events/session.hpp"
#include "events/template.hpp"
#include "events/warm_pool.hpp"

namespace cereal {

template <class Archive, class Struct>
  requires boost::describe::has_describe_members<Struct>::value
void serialize(Archive& archive, Struct& value) {
  boost::mp11::mp_for_each<airlock::FieldsOf<Struct>>(
      [&](auto field) { archive(value.*field.pointer); });
}

template <class Archive, std::same_as<airlock::Json> Tree>
void save(Archive& archive, const Tree& json) {
  archive(json.is_object() && json.empty() ? std::string() : airlock::to_text(json));
}

template <class Archive, std::same_as<airlock::Json> Tree>
void load(Archive& archive, Tree& json) {
  std::string text;
  archive(text);
  json = text.empty() ? Tree::object() : Tree::parse(text);
}

}  // namespace cereal

namespace airlock {
namespace {

/// Each thread keeps its own, since making a stream takes longer than filling it.
std::stringstream& packing_stream() {
  thread_local std::stringstream stream;
  stream.clear();
  return stream;
}

template <class Value>
void describe_shape(std::string& text) {
  if constexpr (boost::describe::has_describe_members<Value>::value) {
    boost::mp11::mp_for_each<FieldsOf<Value>>([&](auto field) {
      text.append(field.name).append("(");
      describe_shape<std::remove_cvref_t<decltype(Value{}.*field.pointer)>>(text);
      text += ')';
    });
  } else if constexpr (std::is_enum_v<Value>) {
    boost::mp11::mp_for_each<boost::describe::describe_enumerators<Value>>(
        [&](auto choice) { text.append(choice.name).append("|"); });
  } else if constexpr (boost::mp11::mp_similar<Value, std::optional<int>>::value) {
    describe_shape<typename Value::value_type>(text += '?');
  } else if constexpr (boost::mp11::mp_similar<Value, std::vector<int>>::value) {
    describe_shape<typename Value::value_type>(text += '*');
  } else {
    text += typeid(Value).name();
  }
}

}  // namespace

template <class State>
std::string pack(const State& state) {
  std::stringstream& stream = packing_stream();
  stream.str({});
  cereal::BinaryOutputArchive archive(stream);
  archive(state);
  return stream.str();
}

template <class State>
State unpack(std::string_view bytes) {
  std::stringstream& stream = packing_stream();
  stream.str(std::string(bytes));
  cereal::BinaryInputArchive archive(stream);
  State state;
  archive(state);
  return state;
}

template std::string pack(const Sandbox&);
template std::string pack(const Session&);
template std::string pack(const Operation&);
template std::string pack(const IdempotencyKey&);
template std::string pack(const Snapshot&);
template std::string pack(const Tenant&);
template std::string pack(const ApiToken&);
template std::string pack(const TemplateRecord&);
template std::string pack(const PoolSetting&);
template std::string pack(const Secret&);
template std::string pack(const UsageTotals&);
template Sandbox unpack(std::string_view);
template Session unpack(std::string_view);
template Operation unpack(std::string_view);
template IdempotencyKey unpack(std::string_view);
template Snapshot unpack(std::string_view);
template Tenant unpack(std::string_view);
template ApiToken unpack(std::string_view);
template TemplateRecord unpack(std::string_view);
template PoolSetting unpack(std::string_view);
template Secret unpack(std::string_view);
template UsageTotals unpack(std::string_view);

std::uint64_t packed_shape() {
  static const std::uint64_t shape = [] {
    std::string text;
    describe_shape<Sandbox>(text);  // It has snapshots.
    describe_shape<Session>(text);
    describe_shape<Operation>(text);
    describe_shape<IdempotencyKey>(text);
    describe_shape<Tenant>(text);
    describe_shape<ApiToken>(text);
    describe_shape<TemplateRecord>(text);
    describe_shape<PoolSetting>(text);
    describe_shape<Secret>(text);
    return decode_ordinal(sha256(text));
  }();
  return shape;
}

}  // namespace airlock
