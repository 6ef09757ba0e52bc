#include "service/templates/layer_drive.hpp"

#include <boost/endian/buffers.hpp>
#include <cstring>

#include "service/templates/pipe_reader.hpp"

namespace airlock {
namespace {

// As in guest/builder/drive.py.
constexpr int slot_bits = 36;
constexpr std::uint32_t drive_read_bytes_max = 4 * 1024 * 1024;

// From <linux/nbd.h>.
constexpr std::uint32_t nbd_request_magic = 0x25609513;
constexpr std::uint32_t nbd_reply_magic = 0x67446698;

struct DriveRequest {
  boost::endian::big_uint32_buf_t magic;
  boost::endian::big_uint16_buf_t flags;
  boost::endian::big_uint16_buf_t command;  ///< 0 is a read.
  boost::endian::big_uint64_buf_t cookie;
  boost::endian::big_uint64_buf_t offset;
  boost::endian::big_uint32_buf_t length;
};

struct DriveReply {
  boost::endian::big_uint32_buf_t magic{nbd_reply_magic};
  boost::endian::big_uint32_buf_t error{0};
  boost::endian::big_uint64_buf_t cookie;
};

}  // namespace

Task<void> serve_layer_drive(Runtime runtime, std::unique_ptr<GuestPipe> pipe,
                             std::shared_ptr<const std::vector<Path>> slots) {
  PipeReader reader(*pipe);
  for (;;) {
    const std::string head = co_await reader.exactly(sizeof(DriveRequest));
    if (head.empty()) co_return;
    DriveRequest request;
    std::memcpy(&request, head.data(), sizeof request);
    const std::uint32_t length = request.length.value();
    if (request.magic.value() != nbd_request_magic || request.command.value() != 0 ||
        length > drive_read_bytes_max)
      co_return;

    const std::uint64_t slot = request.offset.value() >> slot_bits;
    std::string bytes;
    if (slot < slots->size() && !slots->at(slot).empty()) {
      bytes = co_await blocking(runtime.pool, [&, file = slots->at(slot)] {
        return File(file, O_RDONLY).read_at(request.offset.value() - (slot << slot_bits), length);
      });
    }
    bytes.resize(length);
    const DriveReply reply{.cookie = request.cookie};
    co_await pipe->write(std::string(reinterpret_cast<const char*>(&reply), sizeof reply) + bytes);
  }
}

}  // namespace airlock
