// Runs sacct, and reads what it prints.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/program.hpp"
#include "common/slurm/sacct_rows.hpp"

namespace highwater {

// Each error names its cure.
class Sacct {
public:
    using Options = std::vector<std::string>;
    using Cells = std::vector<std::string_view>;

    // sacct takes a list of ids as one argument, which Linux limits to 128 KiB.
    static constexpr std::size_t most_ids = 5000;

    // The time limit is for each call. `environment` is as in Program.
    Sacct(const std::optional<std::string>& clusters, Milliseconds time_limit,
          std::vector<std::string> environment = {});

    // Jobs' rows alone, which cost slurmdbd far less than with their steps. Only the last of the
    // fields may be one that users can put a newline in, and it is cut there.
    Result<> list_jobs(std::string_view fields, Options options,
                       const std::function<void(const Cells&)>& take) const;

    Result<> read_jobs(const Options& options, SacctParser::Handler take) const;

private:
    Result<> call(std::string_view fields, const Options& options,
                  const std::function<void(std::string_view)>& take_line) const;

    std::string delimiter_;
    Program program_;
};

// sacct takes a cluster that it does not know for one without jobs. This fails for such a name.
Result<> check_clusters(std::string_view names);

std::string jobs_option(const std::vector<std::string>& ids);

}  // namespace highwater
