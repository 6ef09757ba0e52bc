#pragma once

#include "http/transport/message.hpp"

namespace airlock::http::e2b {

/// Unpacks a body in small parts as it is read. Throws `invalid_request` if it is not whole gzip.
BodyReader gunzipped(BodyReader packed);

}  // namespace airlock::http::e2b
