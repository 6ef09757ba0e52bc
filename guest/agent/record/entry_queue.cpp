#include "guest/agent/record/entry_queue.hpp"

#include <unistd.h>

#include <algorithm>

namespace airlock::guest {
namespace {

// Each visit of the host costs an event, so a service that does a little all day must wait.
constexpr std::chrono::seconds entry_wait_max{30};
constexpr std::size_t waiting_entry_bytes_max = 512 * 1024;
constexpr std::size_t page_bytes_max = protocol::payload_bytes_max_to_host - 256;

}  // namespace

EntryQueue::EntryQueue(Link& link)
    : link_(link),
      bytes_max_(static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 32) {}

void EntryQueue::add(const protocol::RecordEntry& entry) {
  if (bytes_ > bytes_max_) return add_missing(1);
  push_gap();
  push(entry);
}

void EntryQueue::add_missing(std::uint64_t count) {
  missing_ += count;
  hurry();
}

void EntryQueue::expect_more() {
  if (due_ == never) due_ = Clock::now() + entry_wait_max;
}

void EntryQueue::push_gap() {
  if (missing_ == 0) return;
  push({.kind = "gap", .count = std::exchange(missing_, 0), .source = protocol::source_of_others});
}

void EntryQueue::push(const protocol::RecordEntry& entry) {
  std::string text =
      nlohmann::json(entry).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  if (text.size() > page_bytes_max) return add_missing(1);
  bytes_ += text.size();
  entries_.push_back(std::move(text));
  expect_more();
  if (bytes_ >= waiting_entry_bytes_max) hurry();
}

void EntryQueue::drop_below(std::uint64_t number) {
  for (; first_ < number && !entries_.empty(); ++first_) {
    bytes_ -= entries_.front().size();
    entries_.pop_front();
  }
  // The host is ahead if the guest has gone back to an image, as after the loss of a node.
  first_ = std::max(first_, number);
}

void EntryQueue::begin_incarnation() {
  drop_below(next_number());
  first_ = missing_ = 0;
  due_ = never;
}

void EntryQueue::await(StreamId stream, const protocol::AwaitRecord& request) {
  drop_below(request.stored);
  if (waiting_) link_.succeed(*waiting_);
  waiting_ = stream;
  if (due_ == never && !entries_.empty()) hurry();  // The host has failed to store what it read.
}

void EntryQueue::read(StreamId stream, std::uint64_t from) {
  push_gap();
  const std::uint64_t first = std::max(from, first_);
  std::string list;
  std::size_t place = first - first_;
  for (; place < entries_.size() && list.size() + entries_[place].size() <= page_bytes_max; ++place)
    list.append(list.empty() ? "" : ",").append(entries_[place]);
  const bool has_more = place < entries_.size();
  if (!has_more) due_ = never;
  link_.succeed_with_text(stream, R"({"first":)" + std::to_string(first) + R"(,"has_more":)" +
                                      (has_more ? "true" : "false") + R"(,"entries":[)" + list +
                                      "]}");
}

void EntryQueue::cancel(StreamId stream) {
  if (waiting_ == stream) waiting_.reset();
}

Clock::time_point EntryQueue::advance() {
  if (!waiting_ || due_ == never) return never;
  if (Clock::now() < due_) return due_;
  link_.succeed(*std::exchange(waiting_, {}));
  return at_once;
}

}  // namespace airlock::guest
