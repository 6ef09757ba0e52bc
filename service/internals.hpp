#pragma once

// What the implementations of requests need. Their headers leave it out, so that it stays out of
// the reach of http/.

#include "actors/runners/services.hpp"
#include "service/idempotent.hpp"
#include "service/request_context.hpp"
