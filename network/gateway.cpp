#include "network/gateway.hpp"

#include <boost/asio/post.hpp>
#include "base/socket_stream.hpp"
#include "network/tcp/connections.hpp"
#include "network/udp_flows.hpp"

namespace airlock {

namespace {

Gateway::VolumeAcceptor called_on(const Executor& io, Gateway::VolumeAcceptor accept) {
  if (!accept) return {};
  return [io, accept = std::move(accept)](int port, asio::ip::tcp::socket guest) {
    asio::post(io, [accept, port, moved = moved_to(io, guest)]() mutable {
      accept(port, std::move(moved));
    });
  };
}

}  // namespace

/// The part on the I/O thread: it takes events from the recorder when they are due.
class Gateway::Reports {
 public:
  static std::shared_ptr<Reports> make(const Runtime& runtime, Reporter report) {
    auto reports = std::make_shared<Reports>(runtime.clock, std::move(report));
    reports->recorder =
        std::make_shared<net::Recorder>([io = runtime.io, weak = std::weak_ptr(reports)] {
          post(io, [weak] {
            if (const auto alive = weak.lock()) alive->schedule();
          });
        });
    return reports;
  }

  Reports(Clock& clock, Reporter report) : clock_(clock), report_(std::move(report)) {}

  void send(bool is_last) {
    alarm_.reset();
    if (std::optional<NetworkObserved> observed = recorder->take(clock_.now(), is_last))
      report_(std::move(*observed));
    schedule();
  }

  std::shared_ptr<net::Recorder> recorder;

 private:
  void schedule() {
    const Instant now = clock_.now();
    const std::optional<Duration> delay = recorder->next_report(now);
    if (!delay || (alarm_ && due_at_ <= now + *delay)) return;
    due_at_ = now + *delay;
    alarm_ = clock_.after(*delay, [this] { send(false); });
  }

  Clock& clock_;
  Reporter report_;
  Alarm alarm_;
  Instant due_at_;
};

/// The part on the data thread.
class Gateway::Worker : public std::enable_shared_from_this<Worker> {
 public:
  Worker(const Executor& thread, Dialer& dialer, std::shared_ptr<net::Recorder> recorder,
         EgressSockets sockets, VolumeAcceptor accept_volume)
      : context_(thread, dialer, std::move(recorder), std::move(sockets)) {
    context_.accept_volume = std::move(accept_volume);
  }

  void start() {
    context_.tasks.set_owner(weak_from_this());
    context_.tasks.start(context_.gate.serve(
        {[this](net::Syn syn) { tcp_.take_syn(std::move(syn)); },
         [this](const net::Flow& flow, net::TcpSocket socket) {
           tcp_.take_socket(flow, std::move(socket));
         },
         [this](const net::Flow& flow, std::string_view payload) { udp_.take(flow, payload); }}));
  }

  void configure(GatewayConfig config) {
    const bool changes_proxy = config.proxy != context_.config.proxy;
    context_.configure(std::move(config));
    tcp_.apply_rules(changes_proxy);
    udp_.apply_rules();
  }

  static Task<void> stop(std::shared_ptr<Worker> worker, Executor io,
                         std::shared_ptr<Reports> reports) {
    co_await worker->context_.tasks.stop();
    worker.reset();
    // Requests that were still waiting for their answers have been recorded only now.
    asio::post(io, [reports = std::move(reports)] { reports->send(true); });
  }

 private:
  net::GatewayContext context_;
  net::Connections tcp_{context_};
  net::UdpFlows udp_{context_};
};

Gateway::Gateway(const Runtime& runtime, Dialer& dialer, EgressSockets sockets,
                 GatewayConfig config, Reporter report, VolumeAcceptor accept_volume)
    : io_(runtime.io),
      thread_(runtime.data_thread()),
      reports_(Reports::make(runtime, std::move(report))),
      worker_(std::make_shared<Worker>(thread_, dialer, reports_->recorder, std::move(sockets),
                                       called_on(io_, std::move(accept_volume)))),
      config_(std::move(config)) {
  post(thread_, [worker = worker_, first = config_] {
    worker->configure(first);
    worker->start();
  });
}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only when memory has run out.
Gateway::~Gateway() {
  asio::post(thread_, [thread = thread_, stop = Worker::stop(std::move(worker_), io_,
                                                             std::move(reports_))]() mutable {
    spawn(thread, std::move(stop));
  });
}

void Gateway::configure(GatewayConfig config) {
  if (config == config_) return;
  config_ = config;
  post(thread_, [worker = worker_, config = std::move(config)] { worker->configure(config); });
}

void Gateway::flush() { reports_->send(true); }

Traffic Gateway::traffic() const { return reports_->recorder->traffic(); }

}  // namespace airlock
