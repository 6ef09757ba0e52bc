#include "cluster/blobs/file_transfers.hpp"

#include "base/concurrency.hpp"
#include "base/crypto.hpp"

namespace airlock::cluster {
namespace {

constexpr int parts_at_once = 8;
constexpr std::size_t lanes_per_file = 4;

std::string part_object(const std::string& object, std::size_t number) {
  return object + '/' + std::to_string(number);
}

}  // namespace

FileTransfers::FileTransfers(const Runtime& runtime, ObjectStore& objects)
    : runtime_(runtime), objects_(objects), parts_(runtime.io, parts_at_once) {}

Task<void> FileTransfers::upload(Path path, FileIndex index, std::string object,
                                 std::set<std::size_t>& sent) {
  const auto upload_part = [&](std::size_t number) -> Task<void> {
    if (sent.contains(number)) co_return;
    const Semaphore::Guard lock = co_await parts_.acquire(object);
    std::string bytes = co_await blocking(
        runtime_.pool, [&] { return read_file_part(File(path, O_RDONLY), index.parts[number]); });
    co_await objects_.put(part_object(object, number), std::move(bytes));
    sent.insert(number);
  };
  co_await for_each_concurrently(index.parts.size(), lanes_per_file, upload_part);
  co_await objects_.put(object + "/index", to_text(index));
}

Task<std::string> FileTransfers::get_checked(std::string name, std::string sha256_expected) {
  std::optional<std::string> bytes = co_await objects_.get(name);
  const auto matches = [&] { return to_hex(sha256(*bytes)) == sha256_expected; };
  if (bytes && co_await blocking(runtime_.pool, matches)) co_return std::move(*bytes);
  throw Failure(Errc::failed_precondition, "the object " + objects_.address_of(name) + " is " +
                                               (bytes ? "damaged" : "missing"));
}

Task<FileIndex> FileTransfers::download(StoredFile stored, Path path) {
  const Json document = Json::parse(co_await get_checked(stored.object + "/index", stored.sha256));
  require_known_version(stored.object, document.at("version"), FileIndex{}.version);
  const auto index = document.get<FileIndex>();
  const File file = co_await blocking(runtime_.pool, [&] {
    File made(path, O_WRONLY | O_CREAT | O_EXCL);
    made.resize(index.size);
    return made;
  });
  const auto download_part = [&](std::size_t number) -> Task<void> {
    const Semaphore::Guard lock = co_await parts_.acquire(stored.object);
    const std::string bytes =
        co_await get_checked(part_object(stored.object, number), index.parts[number].sha256);
    co_await blocking(runtime_.pool, [&] { write_file_part(file, bytes); });
  };
  co_await for_each_concurrently(index.parts.size(), lanes_per_file, download_part);
  co_await blocking(runtime_.pool, [&] { file.sync(); });
  co_return index;
}

Task<void> FileTransfers::remove(std::string object) {
  const std::vector<std::string> names = co_await objects_.list(object + '/');
  co_await for_each_concurrently(names.size(), lanes_per_file, [&](std::size_t number) {
    return objects_.remove(names[number]);
  });
}

}  // namespace airlock::cluster
