// Runs the command so that neither it nor whoever started us can tell that we are in between.
#pragma once

#include <csignal>

#include "cli/run/outcome.hpp"
#include "cli/run/signal_witness.hpp"

namespace highwater::run {

class Child {
public:
    // Blocks every signal, and notes what the command must inherit. Make it before any process.
    Child();

    // `words` ends with a null. `oom_bias` is added to the command's oom_score_adj.
    // The error's code is exec's.
    Result<> start(char* const* words, int oom_bias);

    // Passes signals on and stops when the command does, until it ends. Closes every descriptor
    // but stderr and `kept`. What `monitor` has used is no part of the outcome.
    Outcome wait(int kept, pid_t monitor);

private:
    void pass_on(const siginfo_t& signal, SignalWitness& witness) const;
    void stop_with(int signal);

    sigset_t mask_{};
    struct sigaction on_child_ {};
    pid_t pid_ = 0;
    decltype(Outcome::name) name_{};
    pid_t waker_ = 0;
};

// Ends this process as the command ended, with the same status or by the same signal.
[[noreturn]] void end_like(int wait_status);

}  // namespace highwater::run
