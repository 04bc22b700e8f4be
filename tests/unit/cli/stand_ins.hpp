// Shell scripts that take the place of programs, by coming first in PATH while this object lives.
#pragma once

#include "common/base/environment.hpp"
#include "common/base/file.hpp"
#include "tests/unit/temp_tree.hpp"

class StandIns {
public:
    StandIns() { setenv("PATH", (folder_.root() + ":" + old_path_).c_str(), 1); }
    StandIns(const StandIns&) = delete;
    StandIns& operator=(const StandIns&) = delete;
    ~StandIns() { setenv("PATH", old_path_.c_str(), 1); }

    // The script runs in the stand-ins' folder.
    void add(const std::string& program, const std::string& script) const {
        folder_.write(program, "#!/bin/sh\ncd " + folder_.root() + "\n" + script + "\n");
        std::filesystem::permissions(folder_ / program, std::filesystem::perms::owner_all);
    }

    [[nodiscard]] std::string read(const std::string& file) const {
        return highwater::text_of(folder_ / file);
    }

private:
    TempTree folder_;
    std::string old_path_ = highwater::environment("PATH").value_or("");
};
