// What the plugins can have written. They write nothing themselves, since a write can hang: each
// request goes to a helper process, for which `fields` lists what to send.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "common/base/identity.hpp"
#include "common/record/record.hpp"
#include "common/settings.hpp"

namespace highwater {

struct SaveStep {
    std::string dir;
    std::uint32_t job = 0;
    uid_t uid = 0;
    std::string step;
    Clock::time_point started;  // the same in all of a step's requests
    bool final = false;
    std::string record;
    bool want_job = false;  // reply with the record of the whole job so far

    static auto fields(auto& self) {
        return std::tie(self.dir, self.job, self.uid, self.step, self.started, self.final,
                        self.record, self.want_job);
    }
};

struct CloseJob {
    std::string dir;
    std::string archive;
    Retention keep;
    std::uint32_t job = 0;
    uid_t uid = 0;
    std::string node;

    // As the Epilog is told them. A requeue raises the count before the Epilog of the run that it
    // ends, so it is that run's count or one more. Slurm gives the start from 23.02.
    std::optional<std::uint32_t> restart_count;
    std::optional<std::uint64_t> job_start = std::nullopt;

    bool only_if_live = false;  // a job with no saved step gets no record
    Clock::time_point asked = Clock::now();

    std::string history = {};
    gid_t gid = 0;
    std::string account = {};  // these two as the Epilog is told them; empty if it is not
    std::string partition = {};

    static auto fields(auto& self) {
        return std::tie(self.dir, self.archive, self.keep, self.job, self.uid, self.node,
                        self.restart_count, self.job_start, self.only_if_live, self.asked,
                        self.history, self.gid, self.account, self.partition);
    }
};

struct WriteForUser {
    Identity user;
    std::string path;
    std::string text;

    static auto fields(auto& self) { return std::tie(self.user, self.path, self.text); }
};

// Asks for a record of one step to be saved in the state folder.
SaveStep save_request(const Record& record, const std::string& dir);

}  // namespace highwater
