#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/flags/options.hpp"

/// The commands that act on sandboxes. Each returns its exit status, or throws.
namespace airlock::cli {

class ApiClient;

/// Which sandboxes a command acts on, and how it answers.
struct Selection {
  std::string data_dir;
  std::vector<std::string> sandboxes;  ///< Names, ids or the starts of ids.
  FilterFlags filter;
  bool json = false;
};

struct CreateOptions : Selection {
  std::optional<std::string> name;
  std::optional<std::string> template_reference;
  std::optional<std::string> snapshot;
  bool disk_only = false;
  std::vector<std::string> env;
  std::vector<std::string> labels;
  SizeFlags size;
  Json volumes;
  std::optional<std::string> lifetime;
  bool keeps_labels = false;
  bool keeps_network = false;
  std::optional<std::string> idle_timeout;
  std::optional<bool> steps;
  bool has_no_record = false;
  bool wakes_after_loss = false;
  NetworkFlags network;
};
int create_sandbox(const CreateOptions& options);

struct ListOptions : Selection {
  bool all = false;
  bool deleted = false;
  bool quiet = false;
  bool whole_ids = false;
};
int list_sandboxes(const ListOptions& options);

/// The sandboxes that the filter selects.
std::vector<Json> list_selected(ApiClient& client, const FilterFlags& filter);

int inspect_sandboxes(const Selection& selection);

struct ActionOptions : Selection {
  std::string action;  ///< As begin_action() takes it.
  bool ignores_missing = false;
};
/// A sandbox that fails does not hold up the others.
int act_on_sandboxes(const ActionOptions& options);

struct CopyingOptions : Selection {
  std::string sandbox;
  int count = 1;                      ///< How many forks to make.
  std::optional<std::uint32_t> step;  ///< The step to fork at.
  bool disk_only = false;
  std::optional<std::string> name;  ///< This and the next three are for forks.
  std::vector<std::string> labels;
  std::vector<std::string> env;
  std::optional<std::string> lifetime;
  std::optional<std::string> label;    ///< The label of a new snapshot.
  std::vector<std::string> snapshots;  ///< The snapshots to roll back to, or to delete.
};
int fork_sandbox(const CopyingOptions& options);
int take_snapshot(const CopyingOptions& options);
int list_snapshots(const CopyingOptions& options);
int remove_snapshots(const CopyingOptions& options);
int roll_back(const CopyingOptions& options);

struct ExecOptions : RunOptions {
  std::string sandbox;
  bool interactive = false;
  bool terminal = false;
  bool detached = false;
};
int exec_in_sandbox(const ExecOptions& options);

struct LogsOptions {
  std::string data_dir;
  std::string sandbox;
  std::optional<std::string> session;
  bool follow = false;
};
int show_logs(const LogsOptions& options);

}  // namespace airlock::cli
