#include "common/store/folding.hpp"

#include <unistd.h>

#include "common/base/text.hpp"
#include "common/record/json.hpp"
#include "common/store/safe_folder.hpp"
#include "common/store/state_folder.hpp"

namespace highwater {
namespace {

// The list goes last, since it hides what is left. A checkpoint goes before the file that hides it.
void remove_replaced(const Descriptor& live_job, const StepFile& folded) {
    for (const std::string& name : replaced_files(live_job, folded)) {
        auto file = StepFile::parse(name);
        if (!file) continue;
        file->final = false;
        unlinkat(live_job.get(), file->name().c_str(), 0);
        unlinkat(live_job.get(), name.c_str(), 0);
    }
    unlinkat(live_job.get(), replaced_list_name(folded).c_str(), 0);
}

}  // namespace

void fold_ended_steps(const Descriptor& live_job, uid_t owner) {
    auto runs = list_runs(live_job);
    if (runs.empty()) return;
    RunFiles& parts = runs.back();
    std::erase_if(parts, [](const StepFile& file) {
        return !file.final || (file.step != folded_steps && !parse_number(file.step));
    });
    if (parts.size() < most_steps) return;

    std::string names;
    for (const StepFile& part : parts) {
        if (part.step == folded_steps) remove_replaced(live_job, part);  // if that was cut short
        names += part.name() + "\n";
    }

    // It sorts where its parts did, under a name that none of them has. The parts are hidden at the
    // moment that it appears, by the list that is there already.
    StepFile folded{parts.front().started, std::string(folded_steps), true};
    folded.started.uptime -= 1ms;
    const auto merged = merge_run(live_job, parts);
    if (merged && write_private_file(live_job, replaced_list_name(folded), names, owner) &&
        write_private_file(live_job, folded.name(), to_json(*merged), owner)) {
        remove_replaced(live_job, folded);
    }
}

}  // namespace highwater
