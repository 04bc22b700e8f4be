#include "plugins/spank/job_output.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>

namespace highwater {
namespace {

// A message of one byte, with room for one descriptor.
struct DescriptorMessage {
    char byte = 0;
    iovec data{&byte, 1};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr header{};

    DescriptorMessage() {
        header.msg_iov = &data;
        header.msg_iovlen = 1;
        header.msg_control = control.data();
        header.msg_controllen = control.size();
    }
};

Result<Descriptor> receive_descriptor(const Descriptor& socket) {
    DescriptorMessage message;
    const bool received =
        recvmsg(socket.get(), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == 1;
    const cmsghdr* const rights = received ? CMSG_FIRSTHDR(&message.header) : nullptr;
    if (rights == nullptr) return fail("the first task did not start");
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    return Descriptor(number);
}

}  // namespace

JobOutput::JobOutput(std::optional<int> stream, Log log)
    : stream_(stream),
      log_(std::move(log)),
      worker_(
          "highwater-out", [] { return Wakeup{}; }, log_) {
    std::array<int, 2> ends{};
    if (!stream_ || socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
    sender_ = Descriptor(ends[0]);
    *receiver_ = Descriptor(ends[1]);
}

void JobOutput::say(std::string line) {
    worker_.call(
        [line = std::move(line), log = log_] {
            static_cast<void>(write_all(STDERR_FILENO, "highwater: " + line + "\n", "stderr"));
            log(line);
        },
        0ms);
}

void JobOutput::flush() {
    worker_.call([] {}, 1s);
}

void JobOutput::hand_over_stream() const {
    if (!stream_) return;
    DescriptorMessage message;
    cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    std::memcpy(CMSG_DATA(rights), &*stream_, sizeof(int));
    sendmsg(sender_.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

Result<> JobOutput::write_stream(std::string text) {
    const auto written = std::make_shared<Result<>>();
    const auto write = [receiver = receiver_, text = std::move(text), written] {
        *written = receive_descriptor(*receiver).and_then([&](const Descriptor& stream) {
            return write_all(stream.get(), text, "the job's output");
        });
    };
    if (worker_.call(write, 2s)) return *written;
    return fail(Error{"the job's output did not take it in time", ETIMEDOUT});
}

}  // namespace highwater
