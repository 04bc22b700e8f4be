// The table that `top` shows, and the recent readings behind its trends.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/jobs/running.hpp"
#include "cli/shell/terminal.hpp"

namespace highwater::cli {

class JobTable {
public:
    void update(std::vector<RunningJob> jobs);

    // A heading, then one line for each job. On a terminal, no more than fit.
    [[nodiscard]] std::vector<std::string> lines(const Terminal& terminal) const;

    [[nodiscard]] std::string as_json() const;

    [[nodiscard]] bool empty() const { return jobs_.empty(); }

private:
    std::vector<RunningJob> jobs_;
    std::map<std::string, std::vector<Moment>> recent_;
    std::map<uid_t, std::string> users_;
};

}  // namespace highwater::cli
