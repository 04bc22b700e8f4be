#include "cli/run/signal_witness.hpp"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "cli/run/descriptors.hpp"

namespace highwater::run {
namespace {

// Slurm signals a step's processes one after another.
constexpr timespec wait_for_signal{0, 20'000'000};
constexpr timeval wait_for_witness{2, 0};

[[noreturn]] void bear_witness(int socket) {
    close_all_but({socket});
    for (int signal = 0; recv(socket, &signal, sizeof signal, 0) == sizeof signal;) {
        sigset_t asked{};
        sigaddset(&asked, signal);
        const int answer = sigtimedwait(&asked, nullptr, &wait_for_signal) > 0 ? signal : -signal;
        send(socket, &answer, sizeof answer, 0);
    }
    _exit(0);
}

}  // namespace

SignalWitness::SignalWitness() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
    socket_ = Descriptor(ends[0]);
    const Descriptor its_end(ends[1]);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &wait_for_witness, sizeof wait_for_witness);
    pid_ = fork();
    if (pid_ == 0) bear_witness(its_end.get());
}

// A container's first process may never reap an orphan.
SignalWitness::~SignalWitness() {
    const bool is_there = pid_ > 0 && waitpid(pid_, nullptr, WNOHANG) == 0;
    if (is_there && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
}

bool SignalWitness::got(int signal) {
    if (send(socket_.get(), &signal, sizeof signal, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) return false;
    int answer = 0;
    while (answer != signal && answer != -signal) {  // any other is a late one
        const ssize_t length = recv(socket_.get(), &answer, sizeof answer, 0);
        if (length == 0 || (length < 0 && errno != EINTR)) return false;
    }
    return answer > 0;
}

}  // namespace highwater::run
