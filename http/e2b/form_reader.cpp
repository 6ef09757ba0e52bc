#include "http/e2b/form_reader.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>

namespace airlock::http::e2b {
namespace {

constexpr std::size_t form_boundary_bytes_max = 200;
constexpr std::size_t form_head_bytes_max = 32 * 1024;
constexpr std::size_t form_skipped_bytes_max = 16 * 1024 * 1024;

Failure malformed_form(const std::string& fault) {
  return {Errc::invalid_request, "the multipart body " + fault};
}

/// Removes a quoted string from the start of `text`.
std::string take_quoted(std::string_view& text) {
  std::string value;
  for (std::size_t at = 1; at < text.size(); ++at) {
    if (text[at] == '"') {
      text.remove_prefix(at + 1);
      return value;
    }
    // Browsers leave a backslash as it is, so it escapes only what needs it.
    const std::string_view pair = text.substr(at, 2);
    if (pair == "\\\\" || pair == "\\\"") ++at;
    value += text[at];
  }
  throw malformed_form("has a quote that is not closed");
}

/// A parameter of a header such as `form-data; name="file"`.
std::optional<std::string> header_parameter(std::string_view header, std::string_view wanted) {
  for (std::size_t start = 0; (start = header.find(';')) != std::string_view::npos;) {
    header.remove_prefix(start + 1);
    const std::size_t equals = header.find_first_of("=;");
    if (equals == std::string_view::npos || header[equals] == ';') continue;
    const std::string name = boost::trim_copy(std::string(header.substr(0, equals)));
    header.remove_prefix(equals + 1);
    std::string value = header.starts_with('"')
                            ? take_quoted(header)
                            : boost::trim_copy(std::string(header.substr(0, header.find(';'))));
    if (boost::iequals(name, wanted)) return value;
  }
  return std::nullopt;
}

}  // namespace

FormReader::FormReader(std::string_view content_type, BodyReader body) : body_(std::move(body)) {
  const std::string boundary = header_parameter(content_type, "boundary").value_or("");
  if (boundary.empty() || boundary.size() > form_boundary_bytes_max) {
    throw malformed_form("needs a boundary of 1 to 200 bytes in its Content-Type");
  }
  delimiter_ = "\r\n--" + boundary;
}

Task<std::optional<FormPart>> FormReader::next_part() {
  for (std::string bytes; !(bytes = co_await next_bytes()).empty();) count_skipped(bytes.size());
  take(delimiter_.size());
  if (!unread_.starts_with("--")) co_return co_await read_part_head();
  // To the end, where a compressed body has its checksum.
  for (std::string bytes; !(bytes = co_await body_()).empty();) count_skipped(bytes.size());
  co_return std::nullopt;
}

Task<std::string> FormReader::next_bytes() {
  for (;;) {
    if (const std::size_t bytes = content_bytes(); bytes > 0) co_return take(bytes);
    if (unread_.size() >= delimiter_.size() + 2) co_return std::string();
    co_await fill();
  }
}

// Up to the first place where a delimiter begins, or may turn out to.
std::size_t FormReader::content_bytes() const {
  const std::string_view unread = unread_;
  for (std::size_t at = 0; (at = unread.find('\r', at)) != std::string_view::npos; ++at) {
    if (!delimiter_.starts_with(unread.substr(at, delimiter_.size()))) continue;
    if (unread.size() - at < delimiter_.size() + 2) return at;
    const std::string_view after = unread.substr(at + delimiter_.size(), 2);
    if (after == "--" || after == "\r\n" || after[0] == ' ' || after[0] == '\t') return at;
  }
  return unread.size();
}

Task<FormPart> FormReader::read_part_head() {
  count_skipped((co_await next_line()).size());  // The rest of the delimiter's line.
  FormPart part;
  for (std::string line; !(line = co_await next_line()).empty();) {
    count_skipped(line.size());
    const std::size_t colon = line.find(':');
    if (colon == std::string::npos) throw malformed_form("has a part with a malformed header");
    const std::string name = boost::to_lower_copy(line.substr(0, colon));
    const std::string value = boost::trim_copy(line.substr(colon + 1));
    if (name == "content-disposition") {
      part = {header_parameter(value, "name").value_or(""), header_parameter(value, "filename")};
    } else if (name == "content-transfer-encoding" &&
               (boost::iequals(value, "base64") || boost::iequals(value, "quoted-printable"))) {
      throw malformed_form(
          "has a part with a Content-Transfer-Encoding; send the bytes as they are");
    }
  }
  co_return part;
}

Task<std::string> FormReader::next_line() {
  std::size_t end = 0;
  while ((end = unread_.find("\r\n")) > form_head_bytes_max) {
    if (unread_.size() > form_head_bytes_max) throw malformed_form("has a header of over 32 KiB");
    co_await fill();
  }
  co_return take(end + 2).substr(0, end);
}

Task<void> FormReader::fill() {
  const std::string bytes = co_await body_();
  if (bytes.empty()) throw malformed_form("ends before its last boundary");
  unread_ += bytes;
}

void FormReader::count_skipped(std::size_t bytes) {
  skipped_ += bytes + delimiter_.size();
  if (skipped_ > form_skipped_bytes_max) throw malformed_form("has over 16 MiB besides its files");
}

std::string FormReader::take(std::size_t bytes) {
  std::string taken = unread_.substr(0, bytes);
  unread_.erase(0, bytes);
  return taken;
}

}  // namespace airlock::http::e2b
