// Task profiles, for Slurm's HDF5 and InfluxDB plugins, with the columns that sh5util expects.
#pragma once

#include <optional>

#include "plugins/jobacct_gather/devices.hpp"

namespace highwater {

class TaskProfile {
public:
    static bool wanted();

    // Adds a row from what the account holds now.
    void add_row(slurm::Account& account, const Devices& devices);

private:
    std::optional<std::int64_t> group_;
};

}  // namespace highwater
