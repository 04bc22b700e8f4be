#include "cli/run/child.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <thread>

#include "cli/run/descriptors.hpp"
#include "cli/run/process_tree.hpp"

namespace highwater::run {
namespace {

sigset_t every_signal() {
    sigset_t all{};
    sigfillset(&all);
    return all;
}

// Has the signal take its default effect on this process.
void suffer(int signal) {
    sigset_t one{};
    sigaddset(&one, signal);
    std::signal(signal, SIG_DFL);
    raise(signal);
    sigprocmask(SIG_UNBLOCK, &one, nullptr);
    sigprocmask(SIG_BLOCK, &one, nullptr);
}

void raise_oom_score(int bias) {
    const char* const path = "/proc/self/oom_score_adj";
    const auto score = parse_number<int>(text_of(path));
    if (const auto file = open_file(path, O_WRONLY); file && score) {
        static_cast<void>(
            write_all(file->get(), std::to_string(std::min(1000, *score + bias)), path));
    }
}

Microseconds as_duration(const timeval& time) {
    return std::chrono::seconds(time.tv_sec) + Microseconds(time.tv_usec);
}

bool is_stopped(pid_t pid) {
    return text_of(proc_path(pid, "status")).find("\nState:\tT") != std::string::npos;
}

}  // namespace

Child::Child() {
    const sigset_t all = every_signal();
    sigprocmask(SIG_SETMASK, &all, &mask_);

    // While SIGCHLD is ignored, children leave no status.
    struct sigaction by_default {};
    sigaction(SIGCHLD, &by_default, &on_child_);

    // A daemon then stays among our descendants.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

Result<> Child::start(char* const* words, int oom_bias) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_call("run", words[0]);
    const Descriptor errors(ends[0]);
    Descriptor its_end(ends[1]);

    const std::string_view path = words[0];
    path.substr(path.rfind('/') + 1).copy(name_.data(), name_.size() - 1);
    pid_ = fork();
    if (pid_ < 0) return fail_call("run", words[0]);
    if (pid_ == 0) {
        if (oom_bias > 0) raise_oom_score(oom_bias);
        sigaction(SIGCHLD, &on_child_, nullptr);
        sigprocmask(SIG_SETMASK, &mask_, nullptr);
        execvp(words[0], words);
        const int code = errno;
        _exit(write(its_end.get(), &code, sizeof code) > 0 ? 126 : 127);
    }

    its_end = {};
    int code = 0;
    if (read(errors.get(), &code, sizeof code) <= 0) return {};
    return fail_call("run", words[0], code);
}

void Child::pass_on(const siginfo_t& signal, SignalWitness& witness) const {
    const int number = signal.si_signo;
    const bool from_a_process = signal.si_code <= 0;
    if (from_a_process && (signal.si_pid == getpid() || (waker_ > 0 && signal.si_pid == waker_))) {
        return;
    }
    if (!witness.got(number)) {
        if (signal.si_code == SI_QUEUE) {
            sigqueue(pid_, number, signal.si_value);
        } else {
            kill(pid_, number);
        }
    } else if (getpgrp() == getpid() && getpgid(pid_) == pid_) {
        // It has made a group of its own, which without us would be the one that was signalled.
        kill(-pid_, number);
    }
}

// A shell learns that its job has stopped from us. If the command alone is then continued, nothing
// would wake us, so another process looks out for that meanwhile.
void Child::stop_with(int signal) {
    const pid_t self = getpid();
    waker_ = fork();
    if (waker_ == 0) {
        close_all_but({});
        while (getppid() == self) {
            std::this_thread::sleep_for(100ms);
            if (!is_stopped(pid_) && getppid() == self) kill(self, SIGCONT);
        }
        _exit(0);
    }
    suffer(signal);
    if (waker_ > 0 && kill(waker_, SIGKILL) == 0) waitpid(waker_, nullptr, 0);
}

Outcome Child::wait(int kept, pid_t monitor) {
    SignalWitness witness;
    close_all_but({STDERR_FILENO, kept, witness.descriptor()});

    const sigset_t all = every_signal();
    Outcome outcome;
    outcome.pid = pid_;
    outcome.name = name_;
    for (bool ended = false; !ended;) {
        siginfo_t signal{};
        if (sigwaitinfo(&all, &signal) < 0) continue;
        if (signal.si_signo != SIGCHLD) {
            pass_on(signal, witness);
            continue;
        }
        int status = 0;
        rusage usage{};
        for (pid_t pid = 0; (pid = wait4(-1, &status, WNOHANG | WUNTRACED, &usage)) > 0;) {
            if (WIFSTOPPED(status)) {
                if (pid == pid_) stop_with(WSTOPSIG(status));
            } else if (pid != monitor && pid != witness.pid()) {
                keep_larger(outcome.largest, kib(static_cast<std::uint64_t>(usage.ru_maxrss)));
                outcome.cpu =
                    outcome.cpu + CpuTime{as_duration(usage.ru_utime), as_duration(usage.ru_stime)};
                if (pid == pid_) std::tie(ended, outcome.status) = std::pair(true, status);
            }
        }
    }
    return outcome;
}

void end_like(int wait_status) {
    if (WIFEXITED(wait_status)) _exit(WEXITSTATUS(wait_status));
    prctl(PR_SET_DUMPABLE, 0);  // our core would replace the command's
    suffer(WTERMSIG(wait_status));
    _exit(128 + WTERMSIG(wait_status));  // a container's first process cannot signal itself
}

}  // namespace highwater::run
