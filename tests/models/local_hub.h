#pragma once

// A hub of one repository, "owner/model", on a port of the loopback address.

#include <arpa/inet.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace keen::test {

class LocalHub {
 public:
  struct Behaviour {
    std::map<std::string, std::string> files;
    std::string commit = std::string(40, 'a');
    /// Unless empty, it is every file's.
    std::string etag;
    /// Unless 0, it is every answer's.
    int status = 0;
    /// It hangs up after this many bytes of a body, and sends none past `last_byte` of a file.
    size_t most_at_once = SIZE_MAX;
    size_t last_byte = SIZE_MAX;
    bool ignores_ranges = false;
    /// Another hub's URL, which has the bytes.
    std::string storage;
  };

  LocalHub() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in address{
        .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
    socklen_t size = sizeof(address);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    EXPECT_EQ(
        bind(socket_, generic, size) | listen(socket_, 16) | getsockname(socket_, generic, &size),
        0);
    url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    server_ = std::thread([this] {
      for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client))
        serve(client);
    });
  }
  LocalHub(const LocalHub&) = delete;
  LocalHub& operator=(const LocalHub&) = delete;
  ~LocalHub() {
    stop();
    close(socket_);
  }

  /// From now on it refuses connections, and still holds its port.
  void stop() {
    shutdown(socket_, SHUT_RDWR);
    if (server_.joinable()) server_.join();
  }

  const std::string& url() const { return url_; }

  template <class Change>
  void change(const Change& change) {
    const std::scoped_lock lock(mutex_);
    change(behaviour_);
  }

  /// Those since the last call that have `text` in them.
  std::vector<std::string> take_requests(const std::string& text) {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> found = std::exchange(requests_, {});
    std::erase_if(
        found, [&](const std::string& request) { return request.find(text) == std::string::npos; });
    return found;
  }

 private:
  void serve(int client) {
    std::string request;
    for (char c = 0; !request.ends_with("\r\n\r\n") && read(client, &c, 1) == 1;) request += c;
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
    const std::string answer = answer_to(request);
    for (ssize_t sent = 0, count = 0; count >= 0 && sent < std::ssize(answer); sent += count)
      count = send(client, answer.data() + sent, answer.size() - sent, MSG_NOSIGNAL);
  }

  std::string answer_to(const std::string& request) const {
    const Behaviour& b = behaviour_;
    const size_t start = request.find(' ') + 1;
    const std::string path = request.substr(start, request.find(' ', start) - start);
    const auto empty = [](int status, const std::string& headers) {
      return fmt::format("HTTP/1.1 {} x\r\n{}Content-Length: 0\r\nConnection: close\r\n\r\n",
                         status, headers);
    };
    if (path.starts_with("/owner/old/"))
      return empty(307, "Location: /owner/model/" + path.substr(11) + "\r\n");
    const std::string prefix = "/owner/model/resolve/";
    const auto file = b.files.find(path.substr(path.find('/', prefix.size()) + 1));
    if (b.status != 0 || !path.starts_with(prefix) || file == b.files.end())
      return empty(b.status != 0 ? b.status : 404, "");

    const std::string& bytes = file->second;
    const std::string etag =
        b.etag.empty() ? fmt::format("{:x}", std::hash<std::string>()(bytes)) : b.etag;
    const std::string commit = fmt::format("X-Repo-Commit: {}\r\n", b.commit);
    if (!b.storage.empty()) {
      return empty(302,
                   fmt::format("{}X-Linked-Etag: \"{}\"\r\nX-Linked-Size: {}\r\nLocation: {}{}\r\n",
                               commit, etag, bytes.size(), b.storage, path));
    }
    const size_t range = b.ignores_ranges ? std::string::npos : request.find("Range: bytes=");
    const size_t first = range != std::string::npos ? std::stoul(request.substr(range + 13)) : 0;
    const std::string head = fmt::format(
        "HTTP/1.1 {} x\r\n{}ETag: W/\"{}\"\r\nContent-Range: bytes {}-{}/{}\r\nContent-Length: "
        "{}\r\nConnection: close\r\n\r\n",
        first > 0 ? 206 : 200, commit, etag, first, bytes.size() - 1, bytes.size(),
        bytes.size() - first);
    return request.starts_with("HEAD")
               ? head
               : head + bytes.substr(0, b.last_byte).substr(first, b.most_at_once);
  }

  int socket_;
  std::string url_;
  std::mutex mutex_;
  Behaviour behaviour_;
  std::vector<std::string> requests_;
  std::thread server_;
};

}  // namespace keen::test
