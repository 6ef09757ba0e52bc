#include "network/http/http2_session.hpp"

#include "base/error.hpp"

namespace airlock::net {
namespace {

constexpr std::uint32_t streams_max = 128;
constexpr std::uint32_t stream_window_bytes = 2 * 1024 * 1024;
// Several streams may stall before the others do.
constexpr std::int32_t connection_window_bytes = 8 * stream_window_bytes;

std::vector<nghttp2_nv> fields_of(const Headers& headers) {
  const auto bytes = [](const std::string& text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  std::vector<nghttp2_nv> fields;
  fields.reserve(headers.size());
  for (const auto& [name, value] : headers)
    fields.push_back({bytes(name), bytes(value), name.size(), value.size(), 0});
  return fields;
}

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace

struct Http2Session::Callbacks {
  /// An exception must not pass through nghttp2, so it is kept for require().
  static auto guarded(void* owner, auto work) -> decltype(work(std::declval<Http2Session&>())) {
    auto& self = *static_cast<Http2Session*>(owner);
    try {
      return work(self);
    } catch (const std::exception&) {
      self.thrown_ = std::current_exception();
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
  }

  static int begin_headers(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/,
                           void* owner) {
    auto& self = *static_cast<Http2Session*>(owner);
    self.incoming_.clear();
    self.incoming_bytes_ = 0;
    return 0;
  }

  static int header(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/,
                    const std::uint8_t* name, std::size_t name_size, const std::uint8_t* value,
                    std::size_t value_size, std::uint8_t /*flags*/, void* owner) {
    return guarded(owner, [&](Http2Session& self) {
      constexpr std::size_t field_overhead_bytes = 32;
      self.incoming_bytes_ += name_size + value_size + field_overhead_bytes;
      if (self.incoming_bytes_ > head_bytes_max)
        throw Failure(Errc::invalid_request, "the headers are too long");
      self.incoming_.emplace_back(text_of(name, name_size), text_of(value, value_size));
      return 0;
    });
  }

  static int frame(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* owner) {
    return guarded(owner, [&](Http2Session& self) {
      const nghttp2_frame_hd& head = frame->hd;
      if (head.type == NGHTTP2_GOAWAY) self.listener_.on_goaway(self);
      if (head.type != NGHTTP2_HEADERS && head.type != NGHTTP2_DATA) return 0;
      const bool is_last = (head.flags & NGHTTP2_FLAG_END_STREAM) != 0;
      if (head.type == NGHTTP2_HEADERS)
        self.listener_.on_headers(self, head.stream_id, std::exchange(self.incoming_, {}), is_last);
      if (is_last) self.listener_.on_end(self, head.stream_id);
      return 0;
    });
  }

  static int data(nghttp2_session* /*session*/, std::uint8_t /*flags*/, std::int32_t stream,
                  const std::uint8_t* bytes, std::size_t size, void* owner) {
    return guarded(owner, [&](Http2Session& self) {
      return self.listener_.on_data(self, stream, text_of(bytes, size)), 0;
    });
  }

  static int closed(nghttp2_session* /*session*/, std::int32_t stream, std::uint32_t error,
                    void* owner) {
    return guarded(owner, [&](Http2Session& self) {
      return self.listener_.on_closed(self, stream, error), 0;
    });
  }

  static ssize_t read_body(nghttp2_session* session, std::int32_t stream, std::uint8_t* room,
                           std::size_t size, std::uint32_t* flags, nghttp2_data_source* source,
                           void* owner) {
    return guarded(owner, [&](Http2Session& self) -> ssize_t {
      Body& body = *static_cast<Body*>(source->ptr);
      const std::size_t count = body.bytes.view().copy(reinterpret_cast<char*>(room), size);
      body.bytes.consume(count);
      body.bytes.release_if_empty();
      if (count > 0) self.listener_.on_sent(self, stream, count);
      if (!body.has_ended || !body.bytes.empty())
        return count > 0 ? static_cast<ssize_t>(count) : NGHTTP2_ERR_DEFERRED;
      *flags |= NGHTTP2_DATA_FLAG_EOF;
      if (!body.trailers.empty()) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        const std::vector<nghttp2_nv> fields = fields_of(body.trailers);
        nghttp2_submit_trailer(session, stream, fields.data(), fields.size());
      }
      return static_cast<ssize_t>(count);
    });
  }
};

Http2Session::Http2Session(Stream& stream, Role role, Listener& listener)
    : stream_(stream), listener_(listener) {
  nghttp2_session_callbacks* callbacks = nullptr;
  require(nghttp2_session_callbacks_new(&callbacks));
  const Owned<nghttp2_session_callbacks, nghttp2_session_callbacks_del> own_callbacks(callbacks);
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, Callbacks::begin_headers);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::header);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::frame);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::data);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::closed);
  nghttp2_option* options = nullptr;
  require(nghttp2_option_new(&options));
  const Owned<nghttp2_option, nghttp2_option_del> own_options(options);
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_no_closed_streams(options, 1);
  nghttp2_option_set_max_send_header_block_length(options, 2 * head_bytes_max);
  nghttp2_session* session = nullptr;
  require((role == Role::server ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
      &session, callbacks, this, options));
  session_.reset(session);
  const std::array settings{
      nghttp2_settings_entry{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, stream_window_bytes},
      role == Role::server
          ? nghttp2_settings_entry{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, streams_max}
          : nghttp2_settings_entry{NGHTTP2_SETTINGS_ENABLE_PUSH, 0}};
  require(nghttp2_submit_settings(session, 0, settings.data(), settings.size()));
  require(nghttp2_session_set_local_window_size(session, 0, 0, connection_window_bytes));
}

void Http2Session::require(long result) {
  if (thrown_) std::rethrow_exception(std::exchange(thrown_, {}));
  if (result < 0) throw Failure(Errc::link_lost, nghttp2_strerror(static_cast<int>(result)));
}

bool Http2Session::receive() {
  const bool moved = stream_.input().empty() && stream_.fill();
  const std::string_view input = stream_.input();
  if (input.empty()) return moved;
  require(nghttp2_session_mem_recv(
      session_.get(), reinterpret_cast<const std::uint8_t*>(input.data()), input.size()));
  stream_.consume(input.size());
  return true;
}

bool Http2Session::send() {
  bool moved = false;
  while (stream_.has_room()) {
    const std::uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_.get(), &bytes);
    require(size);
    if (size == 0) break;
    stream_.write(text_of(bytes, size));
    moved = true;
  }
  return stream_.flush() || moved;
}

bool Http2Session::has_ended() const {
  return (stream_.has_ended() && stream_.input().empty()) ||
         (nghttp2_session_want_read(session_.get()) == 0 &&
          nghttp2_session_want_write(session_.get()) == 0);
}

bool Http2Session::peer_has_credit(int stream) const {
  return std::min(nghttp2_session_get_local_window_size(session_.get()),
                  nghttp2_session_get_stream_local_window_size(session_.get(), stream)) >=
         NGHTTP2_INITIAL_WINDOW_SIZE;
}

int Http2Session::request(const Headers& headers, Body* body) {
  const std::vector<nghttp2_nv> fields = fields_of(headers);
  const nghttp2_data_provider provider{{.ptr = body}, Callbacks::read_body};
  return nghttp2_submit_request(session_.get(), nullptr, fields.data(), fields.size(),
                                body != nullptr ? &provider : nullptr, nullptr);
}

void Http2Session::answer(int stream, const Headers& headers, Body* body) {
  const std::vector<nghttp2_nv> fields = fields_of(headers);
  const nghttp2_data_provider provider{{.ptr = body}, Callbacks::read_body};
  require(nghttp2_submit_response(session_.get(), stream, fields.data(), fields.size(),
                                  body != nullptr ? &provider : nullptr));
}

void Http2Session::inform(int stream, const Headers& headers) {
  const std::vector<nghttp2_nv> fields = fields_of(headers);
  require(nghttp2_submit_headers(session_.get(), 0, stream, nullptr, fields.data(), fields.size(),
                                 nullptr));
}

// It fails if the stream was not waiting, which is as good.
void Http2Session::resume(int stream) { nghttp2_session_resume_data(session_.get(), stream); }

void Http2Session::give_credit(int stream, std::size_t bytes) {
  if (bytes > 0) require(nghttp2_session_consume(session_.get(), stream, bytes));
}

void Http2Session::reset(int stream, std::uint32_t error) {
  require(nghttp2_submit_rst_stream(session_.get(), 0, stream, error));
}

void Http2Session::go_away() {
  if (std::exchange(is_going_away_, true)) return;
  require(nghttp2_submit_goaway(session_.get(), 0,
                                nghttp2_session_get_last_proc_stream_id(session_.get()),
                                NGHTTP2_NO_ERROR, nullptr, 0));
}

}  // namespace airlock::net
