#include "http/e2b/gzip_body.hpp"

#include <zlib.h>

namespace airlock::http::e2b {
namespace {

class GzipBody {
 public:
  explicit GzipBody(BodyReader packed) : packed_(std::move(packed)) {
    constexpr int gzip_only = 16;
    if (inflateInit2(&stream_, MAX_WBITS + gzip_only) != Z_OK) throw std::bad_alloc();
  }
  GzipBody(const GzipBody&) = delete;
  GzipBody& operator=(const GzipBody&) = delete;
  ~GzipBody() { inflateEnd(&stream_); }

  Task<std::string> next() {
    for (;;) {
      std::string part = unpack();
      if (!part.empty()) co_return part;
      if (stream_.avail_in > 0) continue;
      input_ = co_await packed_();
      if (input_.empty()) break;
      stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
      stream_.avail_in = static_cast<uInt>(input_.size());
    }
    if (!member_ended_) throw Failure(Errc::invalid_request, "the body's gzip data ends too early");
    co_return std::string();
  }

 private:
  std::string unpack() {
    // Gzip files may be joined one after another.
    if (member_ended_ && stream_.avail_in == 0) return {};
    if (member_ended_) inflateReset(&stream_);
    stream_.next_out = reinterpret_cast<Bytef*>(output_.data());
    stream_.avail_out = static_cast<uInt>(output_.size());
    const int outcome = inflate(&stream_, Z_NO_FLUSH);
    if (outcome != Z_OK && outcome != Z_STREAM_END && outcome != Z_BUF_ERROR) {
      throw Failure(Errc::invalid_request, "the body is not valid gzip data");
    }
    member_ended_ = outcome == Z_STREAM_END;
    return {output_.data(), output_.size() - stream_.avail_out};
  }

  BodyReader packed_;
  std::string input_;
  std::array<char, 128 * 1024> output_{};
  z_stream stream_{};
  bool member_ended_ = false;
};

}  // namespace

BodyReader gunzipped(BodyReader packed) {
  return [body = std::make_shared<GzipBody>(std::move(packed))] { return body->next(); };
}

}  // namespace airlock::http::e2b
