#pragma once

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <string>
#include <system_error>
#include <thread>

namespace nearcode::tests {

/// Answers HTTP requests on 127.0.0.1, one at a time, for as long as it lives.
class LoopbackServer {
 public:
  /// Takes the head of a request, and returns the whole response.
  using Answer = std::function<std::string(const std::string& request)>;

  explicit LoopbackServer(Answer answer) : listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in place = {};
    place.sin_family = AF_INET;
    place.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof place;
    auto* any = reinterpret_cast<sockaddr*>(&place);
    if (::bind(listener_, any, size) != 0 || ::listen(listener_, 4) != 0 ||
        ::getsockname(listener_, any, &size) != 0) {
      throw std::system_error(errno, std::generic_category(), "starting a server");
    }
    address_ = fmt::format("http://127.0.0.1:{}/", ntohs(place.sin_port));
    thread_ = std::thread([this, answer = std::move(answer)] {
      for (int peer = 0; (peer = ::accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0; ::close(peer)) {
        std::string request;
        for (char byte = 0; !request.ends_with("\r\n\r\n") && ::read(peer, &byte, 1) == 1;) request += byte;
        const std::string response = answer(request);
        ::send(peer, response.data(), response.size(), MSG_NOSIGNAL);
      }
    });
  }

  ~LoopbackServer() {
    ::shutdown(listener_, SHUT_RDWR);
    thread_.join();
    ::close(listener_);
  }

  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  int listener_;
  std::string address_;
  std::thread thread_;
};

inline std::string response(std::string_view status, std::string_view body, std::string_view headers = "") {
  return fmt::format("HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", status,
                     body.size(), headers, body);
}

}  // namespace nearcode::tests
