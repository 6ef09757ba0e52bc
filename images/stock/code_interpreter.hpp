#pragma once

#include "base/clock.hpp"
#include "base/files.hpp"
#include "images/build/build_plan.hpp"

/// Puts guest/interpreter into a template. It is a layer of its own, so that a change to it leaves
/// the large root below as it is.
namespace airlock {

inline constexpr const char* interpreter_layer_file = "layer.squashfs";

/// Returns the text of all that the layer is built from, for its cache key.
std::string interpreter_layer_inputs();
Task<void> build_interpreter_layer(Runtime runtime, Path folder, int lock);

TemplateService interpreter_service();
bool is_interpreter(const TemplateService& service);

}  // namespace airlock
