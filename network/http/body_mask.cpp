#include "network/http/body_mask.hpp"

#include <zlib.h>
#include <boost/endian/conversion.hpp>

#include "base/error.hpp"

namespace airlock::net {
namespace {

class PlainMask final : public BodyMask {
 public:
  PlainMask(const SecretTexts& secrets, bool is_streamed)
      : masker_(secrets), is_streamed_(is_streamed) {}

  void pass(std::string_view bytes, const Sink& sink) override { sink(masker_.pass(bytes)); }
  void release(const Sink& sink) override { sink(masker_.release()); }
  [[nodiscard]] bool awaits_silence() const override {
    return is_streamed_ && masker_.held_bytes() > 0;
  }

 private:
  Masker masker_;
  bool is_streamed_;
};

struct FrameHead {
  std::uint64_t payload_bytes = 0;
  bool ends_message = false;
};

/// No value until `head` is complete.
std::optional<FrameHead> grpc_head(std::string_view head) {
  if (head.size() < 5) return std::nullopt;
  if ((head[0] & 1) != 0) throw Failure(Errc::forbidden, "a compressed message may hold a secret");
  return FrameHead{
      boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(head.data()) + 1), true};
}

/// A control frame may come inside a message, so all of it counts as its head.
std::optional<FrameHead> web_socket_head(std::string_view head) {
  if (head.size() < 2) return std::nullopt;
  const auto* bytes = reinterpret_cast<const unsigned char*>(head.data());
  if ((bytes[0] & 0x70) != 0 || (bytes[1] & 0x80) != 0)
    throw Failure(Errc::forbidden, "an encoded frame may hold a secret");
  const std::size_t size = bytes[1];
  if ((bytes[0] & 0x08) != 0)
    return head.size() == 2 + size ? std::optional(FrameHead()) : std::nullopt;
  if (head.size() < (size == 127 ? 10 : size == 126 ? 4 : 2)) return std::nullopt;
  return FrameHead{size == 127   ? boost::endian::load_big_u64(bytes + 2)
                   : size == 126 ? boost::endian::load_big_u16(bytes + 2)
                                 : size,
                   (bytes[0] & 0x80) != 0};
}

/// Masks the payloads as one stream, since a secret may straddle two frames. The heads wait, each
/// for its place in that stream.
class FramedMask final : public BodyMask {
 public:
  using Parser = std::optional<FrameHead> (*)(std::string_view);

  FramedMask(const SecretTexts& secrets, Parser parse)
      : secrets_(secrets), masker_(secrets), parse_(parse) {}

  void pass(std::string_view bytes, const Sink& sink) override {
    while (!bytes.empty()) {
      const std::string_view part =
          bytes.substr(0, std::max<std::uint64_t>(frame_.payload_bytes, 1));
      bytes.remove_prefix(part.size());
      if (frame_.payload_bytes > 0) {
        frame_.payload_bytes -= part.size();
        taken_bytes_ += part.size();
        give(masker_.pass(part), sink);
      } else if (const std::optional<FrameHead> frame = parse_(head_ += part)) {
        frame_ = *frame;
        queue_head();
      } else {
        continue;
      }
      give(frame_.payload_bytes == 0 && frame_.ends_message ? masker_.release() : "", sink);
    }
  }

  void release(const Sink& sink) override {
    queue_head();
    give(masker_.release(), sink);
  }

 private:
  void queue_head() {
    constexpr std::size_t waiting_heads_max = 16 * 1024;
    if (heads_.size() >= waiting_heads_max)
      throw Failure(Errc::rate_limited, "a message has too many empty frames");
    secrets_.mask(head_);
    heads_.emplace_back(taken_bytes_, std::exchange(head_, {}));
  }

  void give(std::string_view payload, const Sink& sink) {
    for (;;) {
      for (; !heads_.empty() && heads_.front().first == given_bytes_; heads_.pop_front())
        sink(heads_.front().second);
      if (payload.empty()) return;
      const std::string_view part =
          heads_.empty() ? payload : payload.substr(0, heads_.front().first - given_bytes_);
      sink(part);
      given_bytes_ += part.size();
      payload.remove_prefix(part.size());
    }
  }

  const SecretTexts& secrets_;
  Masker masker_;
  Parser parse_;
  std::string head_;
  FrameHead frame_;  ///< What is left of it.
  std::deque<std::pair<std::uint64_t, std::string>> heads_;
  std::uint64_t taken_bytes_ = 0;
  std::uint64_t given_bytes_ = 0;
};

/// For a body that the server has compressed although it was asked not to. Its bytes must stay as
/// they are, since clients check the digests of such files.
class GzipMask final : public BodyMask {
 public:
  explicit GzipMask(const SecretTexts& secrets) : masker_(secrets) {
    constexpr int gzip_or_zlib = 32;
    if (inflateInit2(&stream_, MAX_WBITS + gzip_or_zlib) != Z_OK) throw std::bad_alloc();
  }
  ~GzipMask() override { inflateEnd(&stream_); }

  // A piece passes once the masker has let go of all the text that it yields.
  void pass(std::string_view bytes, const Sink& sink) override {
    constexpr std::size_t held_bytes_max = 1024 * 1024;
    search(bytes);
    pieces_.emplace_back(plain_bytes_, bytes);
    held_bytes_ += bytes.size();
    give_up_to(plain_bytes_ - masker_.held_bytes(), sink);
    if (held_bytes_ > held_bytes_max) throw unsafe();
  }

  void release(const Sink& sink) override { give_up_to(plain_bytes_, sink); }

 private:
  static Failure unsafe() { return {Errc::forbidden, "a compressed answer may hold a secret"}; }

  void give_up_to(std::uint64_t cleared, const Sink& sink) {
    for (; !pieces_.empty() && pieces_.front().first <= cleared; pieces_.pop_front()) {
      sink(pieces_.front().second);
      held_bytes_ -= pieces_.front().second.size();
    }
  }

  void search(std::string_view bytes) {
    // Other guests share the thread, so the work must stay in proportion to the bytes.
    constexpr std::uint64_t expansion_max = 100;
    allowed_bytes_ += expansion_max * bytes.size();
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
    stream_.avail_in = bytes.size();
    std::string plain(32 * 1024, 0);
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(plain.data());
      stream_.avail_out = plain.size();
      const int result = inflate(&stream_, Z_SYNC_FLUSH);
      if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) throw unsafe();
      if (result == Z_STREAM_END) inflateReset(&stream_);
      plain_bytes_ += plain.size() - stream_.avail_out;
      masker_.pass({plain.data(), plain.size() - stream_.avail_out});
      if (masker_.has_masked() || plain_bytes_ > allowed_bytes_) throw unsafe();
    } while (stream_.avail_in > 0 || stream_.avail_out == 0);
  }

  z_stream stream_{};
  Masker masker_;
  std::deque<std::pair<std::uint64_t, std::string>>
      pieces_;  ///< With the plain bytes up to its end.
  std::size_t held_bytes_ = 0;
  std::uint64_t plain_bytes_ = 0;
  std::uint64_t allowed_bytes_ = 16 * 1024 * 1024;
};

}  // namespace

std::unique_ptr<BodyMask> BodyMask::make(Kind kind, const SecretTexts& secrets) {
  switch (kind) {
    case Kind::web_socket: return std::make_unique<FramedMask>(secrets, web_socket_head);
    case Kind::grpc: return std::make_unique<FramedMask>(secrets, grpc_head);
    case Kind::gzip: return std::make_unique<GzipMask>(secrets);
    default: return std::make_unique<PlainMask>(secrets, kind == Kind::streamed);
  }
}

}  // namespace airlock::net
