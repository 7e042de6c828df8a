#pragma once

// Requests, on libcurl.

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace keen::detail::http {

struct Request {
  std::string url;
  /// Sent to the URL's host, and to no other that it redirects to.
  std::string token;
  /// How long it may go without a byte.
  double patience_seconds;
  int64_t first_byte = 0;
};

struct Response {
  /// 0 if there was no answer.
  int64_t status = 0;
  /// With names in lower case. Of a chain of redirections, the latest that has a name gives its
  /// value.
  std::map<std::string, std::string, std::less<>> headers;
  /// Empty unless the connection failed.
  std::string failure;

  std::string header(std::string_view name) const;
};

/// Follows redirections only within the host, since the hub describes a file in the one that leaves
/// it.
Response head(Request request);

/// Gives `sink` the body of a successful answer, piece by piece. What it throws is thrown from
/// here.
Response get(const Request& request,
             const std::function<void(const Response& response, std::string_view bytes)>& sink);

/// `text` as part of a URL's path. Slashes stay if it `is_path`.
std::string escaped(std::string_view text, bool is_path);

}  // namespace keen::detail::http
