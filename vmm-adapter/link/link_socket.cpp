#include "vmm-adapter/link/link_socket.hpp"

#include <boost/asio/redirect_error.hpp>

#include "events/reason_codes.hpp"

namespace airlock {
namespace {

constexpr std::size_t link_read_bytes = 128 * 1024;
// Past this new requests are refused, so that a guest that stops reading costs no more.
constexpr std::size_t unsent_bytes_max = 16 * 1024 * 1024;
// Past this many unsent bytes pipes wait, so that they never bring a link near the limit above.
constexpr std::size_t unsent_bytes_for_pipes_max = 1024 * 1024;

}  // namespace

void LinkSocket::serve(UnixSocket socket, Receiver receiver) {
  socket.non_blocking(true);
  const Executor thread = socket.get_executor();
  const auto service = std::make_shared<Service>(std::move(socket), std::move(receiver));
  std::unique_lock lock(mutex_);
  service_ = service;
  const bool was_writing = is_writing_;
  lock.unlock();
  spawn(thread, read_frames(shared_from_this(), service));
  if (was_writing) spawn(thread, write_frames(shared_from_this(), service));
}

void LinkSocket::move_to(const Executor& thread, Receiver receiver) {
  if (vacancy_) {
    vacancy_ = {thread, std::move(receiver)};
    return;
  }
  const int descriptor = service_.lock()->socket.release();
  serve(UnixSocket(thread, UnixSocket::protocol_type(), descriptor), std::move(receiver));
}

void LinkSocket::send(const protocol::Frame& frame, bool then_holds) {
  if (!is_open_) return;
  const std::string bytes = protocol::encode_to_agent(frame);
  std::unique_lock lock(mutex_);
  // Nothing refuses a credit frame, so this bounds a guest that writes but never reads.
  if (unsent_.size() + held_back_.size() + bytes.size() > 2 * unsent_bytes_max) {
    lock.unlock();
    return close("it stopped reading its link");
  }
  (is_held_ ? held_back_ : unsent_) += bytes;
  if (then_holds) is_held_ = true;
  start_writing(std::move(lock));
}

void LinkSocket::start_writing(std::unique_lock<std::mutex> lock) {
  if (unsent_.empty() || std::exchange(is_writing_, true)) return;
  const std::shared_ptr<Service> service = service_.lock();
  lock.unlock();
  if (service) spawn(service->socket.get_executor(), write_frames(shared_from_this(), service));
}

bool LinkSocket::is_held() const {
  const std::lock_guard lock(mutex_);
  return is_open_ && is_held_;
}

void LinkSocket::detach() {
  std::shared_ptr<Service> service;
  const std::lock_guard lock(mutex_);
  service = std::exchange(service_, {}).lock();
  if (!is_open_ || !service) return;
  vacancy_ = {service->socket.get_executor(), service->receiver};
  service->is_detached = true;
  shutdown(service->socket.native_handle(), SHUT_RDWR);
}

void LinkSocket::attach(UnixSocket socket) {
  std::unique_lock lock(mutex_);
  std::optional<Vacancy> vacancy = vacancy_;
  lock.unlock();
  if (!vacancy) throw Failure(Errc::link_lost, "the link to the guest was cut");
  serve(UnixSocket(vacancy->thread, UnixSocket::protocol_type(), socket.release()),
        std::move(vacancy->receiver));
  lock.lock();
  vacancy_.reset();
  is_held_ = false;
  unsent_ += std::exchange(held_back_, {});
  start_writing(std::move(lock));
}

bool LinkSocket::has_room_for_requests() const {
  const std::lock_guard lock(mutex_);
  return unsent_.size() + held_back_.size() <= unsent_bytes_max;
}

bool LinkSocket::has_room_for_pipes() const {
  const std::lock_guard lock(mutex_);
  return !is_open_ || unsent_.size() + held_back_.size() < unsent_bytes_for_pipes_max;
}

void LinkSocket::close(std::optional<std::string> violation) {
  // Declared before the lock, since dropping a receiver can drop pipes, which send.
  std::shared_ptr<Service> service;
  std::optional<Vacancy> vacancy;
  const std::lock_guard lock(mutex_);
  if (!is_open_.exchange(false)) return;
  violation_ = std::move(violation);
  std::string().swap(unsent_);
  std::string().swap(held_back_);
  vacancy.swap(vacancy_);
  if (vacancy) post(vacancy->thread, vacancy->receiver.on_change);
  service = service_.lock();
  if (!service) return;
  // That wakes the coroutines, and the last of them closes the socket.
  shutdown(service->socket.native_handle(), SHUT_RDWR);
  post(service->socket.get_executor(), service->receiver.on_change);
}

void LinkSocket::require_open() const {
  if (is_open_) return;
  const std::optional<std::string> broken = violation();
  if (!broken) throw Failure(Errc::link_lost, "the link to the guest was cut");
  throw Failure(Errc::link_lost, "the guest broke the link's protocol: " + *broken,
                {{"reason", name_of(Death::guest_protocol_violation)}});
}

std::optional<std::string> LinkSocket::violation() const {
  const std::lock_guard lock(mutex_);
  return violation_;
}

Task<void> LinkSocket::read_frames(std::shared_ptr<LinkSocket> /*self*/,
                                   std::shared_ptr<Service> service) {
  UnixSocket& socket = service->socket;
  const auto is_served = [&] { return socket.is_open() && is_open_ && !service->is_detached; };
  try {
    while (is_served()) {
      co_await socket.async_wait(UnixSocket::wait_read, asio::use_awaitable);
      if (!is_served()) break;
      read_available(socket);
      co_await service->receiver.take_frames(decoder_);
    }
  } catch (const protocol::Violation& violation) {
    close(violation.what());
  } catch (const std::exception&) {
    if (is_served()) close();
  }
}

void LinkSocket::read_available(UnixSocket& socket) {
  // Shared by all links, so that an idle one holds no buffer.
  thread_local std::string buffer(link_read_bytes, 0);
  boost::system::error_code error;
  const std::size_t count = socket.read_some(asio::buffer(buffer), error);
  if (error && error != asio::error::would_block) throw boost::system::system_error(error);
  decoder_.feed({buffer.data(), count});
}

Task<void> LinkSocket::write_frames(std::shared_ptr<LinkSocket> /*self*/,
                                    std::shared_ptr<Service> service) {
  UnixSocket& socket = service->socket;
  while (socket.is_open() && (sent_bytes_ < sending_.size() || take_unsent(service->receiver))) {
    boost::system::error_code error;
    sent_bytes_ += socket.write_some(asio::buffer(sending_) + sent_bytes_, error);
    if (error == asio::error::would_block) {
      co_await socket.async_wait(UnixSocket::wait_write,
                                 asio::redirect_error(asio::use_awaitable, error));
    } else if (error) {
      co_return close();
    }
  }
}

/// Returns whether there is more to send.
bool LinkSocket::take_unsent(const Receiver& receiver) {
  std::string().swap(sending_);
  sent_bytes_ = 0;
  {
    const std::lock_guard lock(mutex_);
    sending_.swap(unsent_);
    is_writing_ = !sending_.empty();
  }
  if (sending_.size() >= unsent_bytes_for_pipes_max) receiver.on_change();
  return !sending_.empty();
}

}  // namespace airlock
