#include "images/stock/image_cache.hpp"

#include <spdlog/spdlog.h>

#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr Duration lock_poll_interval{50};

Path fresh_draft_of(const Path& entry) {
  Path draft = entry.string() + ".draft";
  remove_path(draft);
  make_folder(draft);
  return draft;
}

void publish(const Path& draft, const Path& entry) {
  for (const auto& file : std::filesystem::recursive_directory_iterator(draft)) sync_path(file);
  sync_path(draft);
  move_path(draft, entry);
}

void share_entry(const Path& from, const Path& to) {
  const Path draft = fresh_draft_of(to);
  for (const auto& file : std::filesystem::recursive_directory_iterator(from)) {
    const Path target = draft / file.path().lexically_relative(from);
    if (file.is_directory()) {
      make_folder(target);
    } else {
      share_file(file, target);
    }
  }
  publish(draft, to);
}

}  // namespace

Path default_cache_folder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache == '/') {
    return Path(cache) / "airlock";
  }
  const char* home = std::getenv("HOME");
  if (home == nullptr) throw Failure(Errc::failed_precondition, "set HOME or XDG_CACHE_HOME");
  return Path(home) / ".cache" / "airlock";
}

Task<File> ImageCache::lock(std::string name) {
  File file = co_await blocking(runtime_.pool, [&] {
    make_folder(shared_);
    return File(shared_ / (name + ".lock"), O_RDONLY | O_CREAT);
  });
  while (!file.try_lock()) co_await runtime_.clock.sleep(lock_poll_interval);
  co_return file;
}

Task<Path> ImageCache::ensure(std::string name, Builder build) {
  asked_for_.insert(name);
  const Path entry = local_ / name;
  if (co_await blocking(runtime_.pool, [&] { return exists(entry); })) co_return entry;

  const File held = co_await lock(name);
  const std::optional<Path> draft = co_await blocking(runtime_.pool, [&]() -> std::optional<Path> {
    for (const Path& source : {shared_ / name, bundled_.value_or(shared_) / name}) {
      if (!exists(entry) && exists(source)) share_entry(source, entry);
    }
    return exists(entry) ? std::nullopt : std::optional(fresh_draft_of(entry));
  });
  if (!draft) co_return entry;

  co_await build(*draft, held.descriptor());
  co_await blocking(runtime_.pool, [&] {
    publish(*draft, entry);
    try {
      if (shared_ != local_) share_entry(entry, shared_ / name);
    } catch (const std::exception& exception) {
      spdlog::warn("{} was built, but could not be cached: {}", name, exception.what());
    }
  });
  co_return entry;
}

Task<bool> ImageCache::has(std::string name) {
  co_return co_await blocking(runtime_.pool, [&] {
    return std::ranges::any_of(folders(),
                               [&](const Path& folder) { return exists(folder / name); });
  });
}

Task<std::string> ImageCache::current_for(std::string name) {
  co_return co_await blocking(runtime_.pool, [&] {
    const std::string record = successor_record(name);
    for (const Path& folder : folders()) {
      if (const std::optional<std::string> successor = read_file(folder / record)) {
        if (successor->empty() || successor->find_first_of("/.\n") != std::string::npos) {
          throw Failure(Errc::failed_precondition,
                        (folder / record).string() + " is damaged; remove it");
        }
        make_folder(local_);
        if (folder != local_) replace_file(local_ / record, *successor);
        return *successor;
      }
      if (exists(folder / name)) break;
    }
    return name;
  });
}

Task<void> ImageCache::supersede(std::string name, std::string successor) {
  const File held = co_await lock(name);
  co_await blocking(runtime_.pool, [&] {
    replace_file(local_ / successor_record(name), successor);
    try {
      replace_file(shared_ / successor_record(name), successor);
    } catch (const std::exception& exception) {
      spdlog::warn("the cache does not know of {}: {}", successor, exception.what());
    }
  });
}

Task<void> ImageCache::prune(std::vector<std::string> kept_prefixes) {
  const std::set<std::string> wanted = asked_for_;
  co_await blocking(runtime_.pool, [&] {
    for (const std::string& name : list_folder(local_)) {
      const auto is_prefix = [&](const std::string& prefix) { return name.starts_with(prefix); };
      if (!wanted.contains(name) && std::ranges::none_of(kept_prefixes, is_prefix)) {
        remove_path(local_ / name);
      }
    }
  });
}

Task<void> ImageCache::evict(std::string name) {
  asked_for_.erase(name);
  const File held = co_await lock(name);
  co_await blocking(runtime_.pool, [&] {
    for (const Path& entry : {local_ / name, shared_ / name}) {
      if (!exists(entry)) continue;
      // Renamed first, so that a crash never leaves half an entry under its name.
      const Path doomed = fresh_draft_of(entry);
      move_path(entry, doomed);
      remove_path(doomed);
    }
    if (shared_ == local_) remove_path(held.path());
  });
}

Task<void> ImageCache::evict_marked(std::vector<std::string> marks) {
  for (const std::string& name :
       co_await blocking(runtime_.pool, [&] { return list_folder(local_); })) {
    const auto is_in_name = [&](const std::string& mark) {
      return name.find(mark) != std::string::npos;
    };
    if (!Path(name).has_extension() && std::ranges::any_of(marks, is_in_name)) co_await evict(name);
  }
}

}  // namespace airlock
