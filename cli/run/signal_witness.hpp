// Tells a signal that was sent to us alone from one that the command has had too.
//
// A terminal, a shell's kill %1 and some of Slurm's plugins signal a whole group of processes, and
// passing that on would deliver it twice. The kernel does not say how a signal was addressed. So an
// idle process beside the command blocks every signal, and is asked whether it got the same one.
#pragma once

#include "common/base/file.hpp"

namespace highwater::run {

class SignalWitness {
public:
    // Every signal must be blocked. The process ends when ours does.
    SignalWitness();
    SignalWitness(const SignalWitness&) = delete;
    SignalWitness& operator=(const SignalWitness&) = delete;
    ~SignalWitness();

    // False also if it could not be started, or does not answer.
    bool got(int signal);

    [[nodiscard]] pid_t pid() const { return pid_; }
    [[nodiscard]] int descriptor() const { return socket_.get(); }

private:
    Descriptor socket_;
    pid_t pid_ = -1;
};

}  // namespace highwater::run
