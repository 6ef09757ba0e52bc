#include "cluster/migration/shipment.hpp"

#include <spdlog/spdlog.h>

#include "base/crypto.hpp"
#include "events/sandbox_status.hpp"

namespace airlock::cluster {

bool has_resting_folder(const Sandbox& sandbox) {
  return sandbox.exists() && sandbox.provision && is_at_rest(sandbox);
}

std::vector<std::string> images_to_upload(const Sandbox& sandbox, bool with_all_steps) {
  std::vector<std::string> ids;
  std::ranges::transform(sandbox.snapshots, std::back_inserter(ids), &Snapshot::id);
  const bool is_going = sandbox.phase == SandboxPhase::deleting;
  for (const airlock::Step& step : sandbox.steps.kept) {
    if (step.pinned || ((step.is_periodic || with_all_steps) && !is_going) || is_at_rest(sandbox))
      ids.push_back(step.snapshot);
  }
  return ids;
}

bool Manifest::has_folder_of(const Sandbox& sandbox) const {
  return has_resting_folder(sandbox) && folder && folder->step == sandbox.step;
}

bool Manifest::has_files_of(const Sandbox& sandbox, bool with_all_steps) const {
  if (has_resting_folder(sandbox) && !has_folder_of(sandbox)) return false;
  if (folder && !sandbox.exists()) return false;
  const auto is_there = [&](const auto& stored) { return sandbox.has_image(stored.first); };
  const auto is_stored = [&](const std::string& id) { return snapshots.contains(id); };
  return std::ranges::all_of(snapshots, is_there) &&
         std::ranges::all_of(images_to_upload(sandbox, with_all_steps), is_stored);
}

std::vector<StoredFile> Manifest::files() const {
  std::vector<StoredFile> all = folder ? folder->files : StoredFolder{};
  for (const auto& [id, stored] : snapshots) all.insert(all.end(), stored.begin(), stored.end());
  return all;
}

std::string object::serial_prefix(std::uint64_t epoch, Revision generation) {
  return fmt::format("{}{:08}-{:016}-", current, epoch, generation);
}

std::string object::typed_text_of(const std::string& session) { return "text/" + session + '/'; }

std::string object::output_of(const std::string& session) { return "output/" + session + '/'; }

std::string object::finished_output(const std::string& session, const std::string& digest) {
  return output_of(session) + digest + '/';
}

ChainLink link_of(std::uint64_t link, const Record& record) {
  return {link, to_hex(record.hash), record.bytes};
}

Record record_of(const ChainLink& link) {
  return {.hash = from_hex(link.hash).value_or(""), .bytes = link.bytes};
}

}  // namespace airlock::cluster
