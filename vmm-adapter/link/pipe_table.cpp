#include "vmm-adapter/link/pipe_table.hpp"

namespace airlock {

class PipeTable::Line final : public LinkPipe::Line {
 public:
  Line(std::shared_ptr<PipeTable> table, std::uint32_t number)
      : table_(std::move(table)), number_(number) {}
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;
  ~Line() override { table_->pipes_.erase(number_); }

  void send(protocol::FrameType type, std::string payload) override {
    table_->socket_->send({type, number_, std::move(payload)});
  }
  void require_open() const override { table_->socket_->require_open(); }
  Task<void> room() override {
    return table_->changed_.until([this] { return table_->socket_->has_room_for_pipes(); });
  }

 private:
  std::shared_ptr<PipeTable> table_;
  std::uint32_t number_;
};

std::unique_ptr<LinkPipe> PipeTable::make(std::uint32_t number) {
  return std::make_unique<LinkPipe>(thread_, std::make_unique<Line>(shared_from_this(), number));
}

void PipeTable::open(LinkPipe& pipe, const protocol::Frame& request) {
  pipes_.emplace(request.stream, &pipe);
  socket_->send(request);
}

bool PipeTable::deliver(const protocol::Frame& frame) {
  const auto found = pipes_.find(frame.stream);
  if (found != pipes_.end()) found->second->receive(frame);
  return found != pipes_.end();
}

void PipeTable::on_link_changed() {
  changed_.notify();
  if (socket_->is_open()) return;
  for (const auto& [number, pipe] : pipes_) pipe->on_link_closed();
}

}  // namespace airlock
