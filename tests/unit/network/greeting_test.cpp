#include <openssl/ssl.h>
#include "tests/support/catch.hpp"

#include "network/owned.hpp"
#include "network/tcp/greeting.hpp"

namespace airlock::testing {
namespace {

using namespace std::string_literals;
using net::Protocol;

std::string client_hello(const char* name) {
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_client_method()));
  const Owned<SSL, SSL_free> session(SSL_new(context.get()));
  BIO* sent = BIO_new(BIO_s_mem());
  SSL_set_bio(session.get(), BIO_new(BIO_s_mem()), sent);
  if (name != nullptr) SSL_set_tlsext_host_name(session.get(), name);
  SSL_connect(session.get());
  std::string bytes(BIO_ctrl_pending(sent), 0);
  BIO_read(sent, bytes.data(), static_cast<int>(bytes.size()));
  return bytes;
}

TEST_CASE("a server name is found however the hello is cut up") {
  const std::string whole = client_hello("API.test");
  std::string in_records;
  for (const char byte : whole.substr(5)) in_records += "\x16\3\1\0\1"s + byte;
  for (const std::string& hello : {whole, in_records}) {
    for (std::size_t size = 0; size < hello.size(); size += 7)
      CHECK(net::classify_greeting(hello.substr(0, size)).protocol == Protocol::undecided);
    CHECK(net::classify_greeting(hello).protocol == Protocol::tls);
    CHECK(net::classify_greeting(hello).name == "api.test");
  }
}

TEST_CASE("what a lenient server would take for TLS or HTTP does not pass as another protocol") {
  const std::string hello = client_hello("other.test");
  std::string odd_version = hello;
  odd_version[1] = 9;
  for (const std::string& bytes : {client_hello(nullptr), "\x15\3\1\0\2\1\x5a"s + hello,
                                   odd_version, "\x80\x2e\1\3\1\0\x15"s + std::string(48, 0)}) {
    CHECK(net::classify_greeting(bytes).protocol == Protocol::tls);
  }
  for (const std::string& bytes :
       {"GET / HTTP/1.1\r\n"s, "\r\n\r\nget  /  http/1.0\n"s, "GET /\r\n"s, "POST /\r\n"s,
        "GET / RTSP/1.0\r\n"s, "OPTIONS * ICE/1.0\r\n"s, "CONNECT a:1\r\n"s, "GET http://a/\n"s,
        "OPTIONS * HTTP/1.1\r\n"s, "GET /" + std::string(40000, 'a'), std::string(40000, '\n'),
        "GET" + std::string(40000, ' ')}) {
    CAPTURE(bytes.substr(0, 30));
    CHECK(net::classify_greeting(bytes).protocol == Protocol::http1);
  }
  CHECK(net::classify_greeting("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").protocol == Protocol::http2);
  CHECK(net::classify_greeting("GET / HTTP/1.1\r\nHOST: A.test:81\r\n").name == "a.test");
}

TEST_CASE("other protocols are let be") {
  for (const std::string& bytes :
       {"SSH-2.0-OpenSSH_9.2\r\n"s, "EHLO a.test\r\n"s, "*1\r\n$4\r\nPING\r\n"s, "GET key\r\n"s,
        "\0\0\0\x08\x04\xd2\x16\x2f"s, "\x16\1\0\0\1\0\0\0"s, "CONNECT {}\r\n"s,
        std::string(40000, 'x')}) {
    CAPTURE(bytes.substr(0, 30));
    CHECK(net::classify_greeting(bytes).protocol == Protocol::other);
  }
  CHECK(net::classify_greeting("ping").may_be_complete);
}

}  // namespace

}  // namespace airlock::testing
