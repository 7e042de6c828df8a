#include <keen/models/http.h>

#include <absl/strings/ascii.h>
#include <curl/curl.h>
#include <keen/core/fail.h>
#include <keen/core/version.h>
#include <keen/device/environment.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

namespace keen::detail::http {
namespace {

using Sink = std::function<void(const Response&, std::string_view)>;

/// The file of trusted certificates, or nothing. libcurl's own choice is a path on the machine
/// that built it, which an installed Keen may not have.
std::string certificates() {
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    if (const std::string path(environment(variable)); !path.empty()) return path;
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return {};
}

class Transfer {
 public:
  Transfer(const Request& request, const Sink* sink) : sink_(sink) {
    [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    curl_.reset(curl_easy_init());
    if (curl_ == nullptr) fail(ErrorKind::kMemory, "download", "libcurl could not start");
    const auto patience =
        static_cast<int64_t>(std::ceil(std::clamp(request.patience_seconds, 1.0, 86400.0)));
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_REDIR_PROTOCOLS_STR, request.url.starts_with("https:") ? "https" : "http,https");
    set(CURLOPT_USERAGENT, "keen/" KEEN_VERSION);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_NOBODY, sink == nullptr ? 1L : 0L);
    set(CURLOPT_FOLLOWLOCATION, sink == nullptr ? 0L : 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_CONNECTTIMEOUT, patience);
    set(CURLOPT_LOW_SPEED_TIME, patience);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_ERRORBUFFER, message_.data());
    set(CURLOPT_HEADERFUNCTION, &take_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &take_body);
    set(CURLOPT_WRITEDATA, this);
    if (const std::string path = certificates(); !path.empty()) set(CURLOPT_CAINFO, path.c_str());
    if (request.first_byte > 0) set(CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
    if (!request.token.empty()) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }
  }

  Response run() {
    const CURLcode code = curl_easy_perform(curl_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &response_.status);
    if (code != CURLE_OK)
      response_.failure = message_[0] != 0 ? message_.data() : curl_easy_strerror(code);
    return response_;
  }

  /// Where the answer sends the client.
  std::string location() const {
    const char* url = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &url);
    return url != nullptr ? url : "";
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  /// No exception may pass through libcurl, which stops if it is told of fewer bytes than it gave.
  template <class Body>
  size_t guarded(size_t bytes, const Body& body) {
    try {
      body();
      return bytes;
    } catch (...) {
      thrown_ = std::current_exception();
      return 0;
    }
  }

  static size_t take_header(char* data, size_t /*one*/, size_t bytes, void* transfer) {
    auto& self = *static_cast<Transfer*>(transfer);
    return self.guarded(bytes, [&] {
      const std::string line(data, bytes);
      const size_t colon = line.find(':');
      if (colon == std::string::npos) return;
      self.response_.headers[absl::AsciiStrToLower(line.substr(0, colon))] =
          std::string(absl::StripAsciiWhitespace(line.substr(colon + 1)));
    });
  }

  static size_t take_body(char* data, size_t /*one*/, size_t bytes, void* transfer) {
    auto& self = *static_cast<Transfer*>(transfer);
    curl_easy_getinfo(self.curl_.get(), CURLINFO_RESPONSE_CODE, &self.response_.status);
    if (self.response_.status / 100 != 2) return bytes;
    return self.guarded(bytes, [&] { (*self.sink_)(self.response_, {data, bytes}); });
  }

  const Sink* sink_;
  Response response_;
  std::exception_ptr thrown_;
  std::array<char, CURL_ERROR_SIZE> message_{};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{nullptr, &curl_easy_cleanup};
};

/// The scheme, the host and the port, with the slash after them.
std::string origin_of(const std::string& url) {
  return url.substr(0, url.find('/', url.find("//") + 2) + 1);
}

}  // namespace

std::string Response::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : "";
}

Response head(Request request) {
  constexpr int kMostRedirections = 10;
  Response earlier;
  for (int redirections = 0;; ++redirections) {
    Transfer transfer(request, nullptr);
    Response response = transfer.run();
    response.headers.merge(earlier.headers);
    const std::string next = transfer.location();
    if (!next.starts_with(origin_of(request.url)) || redirections == kMostRedirections)
      return response;
    request.url = next;
    earlier = std::move(response);
    earlier.headers.erase("content-length");
  }
}

Response get(const Request& request, const Sink& sink) { return Transfer(request, &sink).run(); }

std::string escaped(std::string_view text, bool is_path) {
  std::string result;
  for (const char c : text) {
    const bool is_plain =
        absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.' || (c == '/' && is_path);
    result += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return result;
}

}  // namespace keen::detail::http
