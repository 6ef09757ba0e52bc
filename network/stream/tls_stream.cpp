#include "network/stream/tls_stream.hpp"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "network/address.hpp"

namespace airlock::net {
namespace {

using TlsContext = Owned<SSL_CTX, SSL_CTX_free>;

constexpr std::chrono::seconds handshake_time_max{60};

TlsContext new_context(const SSL_METHOD* method) {
  TlsContext context(SSL_CTX_new(method));
  if (!context) throw std::bad_alloc();
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context.get(), 0);
  return context;
}

TlsContext verifying_context(std::string_view authorities) {
  TlsContext context = new_context(TLS_client_method());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (authorities.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());  // It honours SSL_CERT_FILE.
    return context;
  }
  const Owned<BIO, BIO_free> text(
      BIO_new_mem_buf(authorities.data(), static_cast<int>(authorities.size())));
  while (const Owned<X509, X509_free> certificate{PEM_read_bio_X509(text.get(), {}, {}, {})}) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), certificate.get());
  }
  return context;
}

int choose_protocol(SSL* session, const unsigned char** chosen, unsigned char* size,
                    const unsigned char* offered, unsigned int offered_size, void* /*unused*/) {
  const std::string& wanted = *static_cast<const std::string*>(SSL_get_app_data(session));
  for (unsigned at = 0; at < offered_size; at += 1 + offered[at]) {
    *chosen = offered + at + 1;
    *size = offered[at];
    if (std::string_view(reinterpret_cast<const char*>(*chosen), *size) == wanted)
      return SSL_TLSEXT_ERR_OK;
  }
  return SSL_TLSEXT_ERR_NOACK;
}

Stream& stream_of(BIO* bio) { return *static_cast<Stream*>(BIO_get_data(bio)); }

/// Lets OpenSSL read a Stream's input, and write to it. It is never told of the stream's end, after
/// which it would refuse to write.
const BIO_METHOD* stream_method() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream");
    BIO_meth_set_read(made, [](BIO* bio, char* room, int size) {
      Stream& stream = stream_of(bio);
      const std::size_t count = stream.input().copy(room, size);
      stream.consume(count);
      BIO_clear_retry_flags(bio);
      if (count > 0) return static_cast<int>(count);
      BIO_set_retry_read(bio);
      return -1;
    });
    BIO_meth_set_write(made, [](BIO* bio, const char* bytes, int size) {
      stream_of(bio).write({bytes, static_cast<std::size_t>(size)});
      return size;
    });
    BIO_meth_set_ctrl(made,
                      [](BIO* /*bio*/, int request, long /*number*/, void* /*pointer*/) -> long {
                        return request == BIO_CTRL_FLUSH ? 1 : 0;
                      });
    return made;
  }();
  return method;
}

/// The contents of an extension that is a list, without the list's length.
std::string_view list_in_extension(SSL* session, unsigned type) {
  const unsigned char* bytes = nullptr;
  std::size_t size = 0;
  if (SSL_client_hello_get0_ext(session, type, &bytes, &size) != 1 || size < 2) return {};
  return {reinterpret_cast<const char*>(bytes) + 2, size - 2};
}

int note_client_hello(SSL* session, int* /*alert*/, void* /*unused*/) {
  // There must be just one name, which comes after its type and its length.
  const std::string_view names = list_in_extension(session, TLSEXT_TYPE_server_name);
  const std::size_t size = names.size() - 3;
  if (!names.empty() &&
      (names.size() < 4 || names[0] != 0 || static_cast<unsigned char>(names[1]) != size >> 8 ||
       static_cast<unsigned char>(names[2]) != (size & 0xff))) {
    return SSL_CLIENT_HELLO_ERROR;
  }
  *static_cast<std::optional<ClientHello>*>(SSL_get_app_data(session)) = ClientHello{
      std::string(names.substr(names.empty() ? 0 : 3)),
      std::string(list_in_extension(session, TLSEXT_TYPE_application_layer_protocol_negotiation))};
  return SSL_CLIENT_HELLO_RETRY;
}

}  // namespace

std::optional<ClientHello> parse_client_hello(std::string_view bytes) {
  static const TlsContext context = [] {
    TlsContext made = new_context(TLS_server_method());
    SSL_CTX_set_client_hello_cb(made.get(), note_client_hello, nullptr);
    return made;
  }();
  const Owned<SSL, SSL_free> session(SSL_new(context.get()));
  BIO* input = BIO_new_mem_buf(bytes.data(), static_cast<int>(bytes.size()));
  BIO_set_mem_eof_return(input, -1);
  SSL_set_bio(session.get(), input, BIO_new(BIO_s_null()));
  std::optional<ClientHello> hello;
  SSL_set_app_data(session.get(), &hello);
  ERR_clear_error();
  const int error = SSL_get_error(session.get(), SSL_accept(session.get()));
  ERR_clear_error();
  if (!hello && error != SSL_ERROR_WANT_READ)
    throw Failure(Errc::invalid_request, "the ClientHello is malformed");
  return hello;
}

TlsStream::TlsStream(Stream& lower, SSL_CTX* context) : lower_(lower), session_(SSL_new(context)) {
  BIO* bio = session_ ? BIO_new(stream_method()) : nullptr;
  if (bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, &lower);
  BIO_set_init(bio, 1);
  SSL_set_bio(session_.get(), bio, bio);
}

std::unique_ptr<TlsStream> TlsStream::to_server(Stream& lower, const std::string& host,
                                                std::string_view protocols,
                                                std::string_view authorities) {
  static const TlsContext usual = verifying_context({});
  const TlsContext own = authorities.empty() ? nullptr : verifying_context(authorities);
  auto stream = std::make_unique<TlsStream>(lower, own ? own.get() : usual.get());
  SSL* session = stream->session_.get();
  SSL_set_connect_state(session);
  X509_VERIFY_PARAM* checks = SSL_get0_param(session);
  // As curl does, so that a server's own certificate can be the one that is trusted.
  X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
  X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  const bool is_set = parse_address(host)
                          ? X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str()) == 1
                          : !host.empty() && SSL_set1_host(session, host.c_str()) == 1 &&
                                SSL_set_tlsext_host_name(session, host.c_str()) == 1;
  if (!is_set) throw Failure(Errc::invalid_request, "no certificate can be for '" + host + "'");
  SSL_set_alpn_protos(session, reinterpret_cast<const unsigned char*>(protocols.data()),
                      protocols.size());
  return stream;
}

std::unique_ptr<TlsStream> TlsStream::to_guest(Stream& lower, const std::string& host,
                                               std::string protocol,
                                               const CertificateAuthority& authority) {
  static const TlsContext context = [] {
    TlsContext made = new_context(TLS_server_method());
    SSL_CTX_set_alpn_select_cb(made.get(), choose_protocol, nullptr);
    return made;
  }();
  auto stream = std::make_unique<TlsStream>(lower, context.get());
  stream->wanted_protocol_ = std::move(protocol);
  SSL_set_app_data(stream->session_.get(), &stream->wanted_protocol_);
  SSL_set_accept_state(stream->session_.get());
  authority.present(stream->session_.get(), host);
  return stream;
}

Failure TlsStream::failure() const {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  if (const long result = SSL_get_verify_result(session_.get()); result != X509_V_OK) {
    return {Errc::forbidden, std::string("its certificate is not trusted: ") +
                                 X509_verify_cert_error_string(result)};
  }
  return {Errc::link_lost,
          std::string("TLS failed: ") + (reason != nullptr ? reason : "the peer closed")};
}

Task<void> TlsStream::handshake(Wakeup& wakeup) {
  return wakeup.run_within(handshake_time_max, [this] {
    ERR_clear_error();
    const int error = SSL_get_error(session_.get(), SSL_do_handshake(session_.get()));
    const bool has_sent = lower_.flush();
    if (error == SSL_ERROR_NONE) return Progress::done;
    if (error != SSL_ERROR_WANT_READ || lower_.has_ended()) throw failure();
    return progress_if(lower_.fill() || has_sent);
  });
}

std::string TlsStream::protocol() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(session_.get(), &name, &size);
  return {name, name + size};
}

bool TlsStream::may_receive() const {
  return SSL_pending(session_.get()) > 0 || !lower_.input().empty() || lower_.has_ended() ||
         lower_.may_receive();
}

std::size_t TlsStream::receive(std::span<char> room) {
  ERR_clear_error();
  std::size_t total = 0;
  constexpr int fills_max = 1024;
  for (int fills = 0; total < room.size();) {
    if (SSL_pending(session_.get()) == 0 && lower_.input().empty()) {
      if (total > 0) break;
      has_ended_ = is_cut_ = lower_.has_ended();
      // Records with no data must not keep the thread here.
      if (++fills > fills_max) throw Failure(Errc::link_lost, "TLS carries no data");
      if (!lower_.fill()) break;
      continue;
    }
    std::size_t count = 0;
    const int result =
        SSL_read_ex(session_.get(), room.data() + total, room.size() - total, &count);
    total += count;
    if (result == 1) continue;
    const int error = SSL_get_error(session_.get(), result);
    if (error == SSL_ERROR_WANT_READ) continue;
    if (error != SSL_ERROR_ZERO_RETURN) throw failure();
    has_ended_ = true;
    break;
  }
  return total;
}

void TlsStream::encrypt(std::string_view bytes) {
  std::size_t count = 0;
  if (!bytes.empty() && SSL_write_ex(session_.get(), bytes.data(), bytes.size(), &count) != 1)
    throw failure();
}

void TlsStream::encrypt_output() {
  encrypt(output_.view());
  output_.consume(output_.size());
}

void TlsStream::write(std::string_view bytes) {
  if (is_finished_) return;
  constexpr std::size_t record_bytes = SSL3_RT_MAX_PLAIN_LENGTH;
  if (!output_.empty()) {
    const std::string_view part = bytes.substr(0, record_bytes - output_.size());
    output_.append(part);
    bytes.remove_prefix(part.size());
    if (output_.size() < record_bytes) return;
    encrypt_output();
  }
  const std::size_t whole = bytes.size() - bytes.size() % record_bytes;
  encrypt(bytes.substr(0, whole));
  output_.append(bytes.substr(whole));
}

bool TlsStream::flush() {
  encrypt_output();
  output_.release_if_empty();
  return lower_.flush();
}

void TlsStream::finish() {
  if (std::exchange(is_finished_, true)) return;
  encrypt_output();
  if (source_ == nullptr || !source_->is_cut_) SSL_shutdown(session_.get());
  ERR_clear_error();
  lower_.finish();
}

}  // namespace airlock::net
