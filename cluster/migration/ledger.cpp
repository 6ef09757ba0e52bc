#include "cluster/migration/ledger.hpp"

#include "cluster/records.hpp"

namespace airlock::cluster {

Task<LedgerEntry> Ledger::read(std::string sandbox) const {
  co_return co_await services_.on_pool([&] {
    const Path file = folder_ / sandbox;
    const std::optional<std::string> text = read_file(file);
    return text ? decode_versioned<LedgerEntry>(file.string(), *text) : LedgerEntry{};
  });
}

Task<void> Ledger::write(std::string sandbox, LedgerEntry entry) const {
  entry.manifest.tail.clear();
  entry.manifest.secrets.clear();
  co_await services_.on_pool([&] {
    make_folder(folder_);
    replace_file(folder_ / sandbox, to_text(entry));
  });
}

Task<void> Ledger::erase(std::string sandbox) const {
  co_await services_.on_pool([&] { remove_path(folder_ / sandbox); });
}

Task<std::vector<std::string>> Ledger::sandboxes() const {
  std::vector<std::string> ids = co_await services_.on_pool([&] { return list_folder(folder_); });
  std::erase_if(ids, [](const std::string& name) { return !is_id(name, id_prefix::sandbox); });
  co_return ids;
}

}  // namespace airlock::cluster
