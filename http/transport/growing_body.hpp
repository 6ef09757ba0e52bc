#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/optional.hpp>
#include <boost/system/error_code.hpp>
#include <string>

namespace airlock::http {

/// A Beast string body that, unlike Beast's own, reserves nothing for a merely declared length.
struct GrowingBody {
  // NOLINTBEGIN(readability-identifier-naming): Beast chooses these names.
  using value_type = std::string;
  class reader {
   public:
    template <class Header>
    reader(Header& /*header*/, std::string& body) : body_(body) {}
    static void init(const boost::optional<std::uint64_t>& /*length*/,
                     boost::system::error_code& error) {
      error = {};
    }
    std::size_t put(boost::asio::const_buffer bytes, boost::system::error_code& error) {
      error = {};
      body_.append(static_cast<const char*>(bytes.data()), bytes.size());
      return bytes.size();
    }
    static void finish(boost::system::error_code& error) { error = {}; }

   private:
    std::string& body_;
  };
  // NOLINTEND(readability-identifier-naming)
};

}  // namespace airlock::http
