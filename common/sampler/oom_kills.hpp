// The OOM kills of one step.
#pragma once

#include "common/kernel/kernel_log.hpp"
#include "common/record/record.hpp"

namespace highwater {

class OomKills {
public:
    // `step_path` is the step's cgroup as the kernel's log names it.
    explicit OomKills(const std::string& step_path) : step_(step_path + "/") {}

    void read_log();

    // The cgroup's own count, which is complete where the log may not be.
    void note_count(std::optional<std::uint64_t> kills) { keep_larger(counted_, kills); }

    [[nodiscard]] std::uint64_t logged() const { return logged_; }
    [[nodiscard]] std::size_t victims() const { return victims_.size(); }
    void describe(Usage& usage) const;

private:
    std::string step_;
    KernelLog log_;
    std::vector<OomVictim> victims_;
    std::uint64_t logged_ = 0;
    std::optional<std::uint64_t> counted_;
};

}  // namespace highwater
