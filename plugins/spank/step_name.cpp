#include "plugins/spank/step_name.hpp"

#include <algorithm>
#include <cstdlib>

#include "common/base/environment.hpp"
#include "common/base/text.hpp"
#include "plugins/spank/step_context.hpp"

namespace highwater {
namespace {

// "JOB.STEP NAME", with the name of the job.
constexpr const char* named_step_variable = "SLURM_HIGHWATER_NAMED_STEP";

// -J can follow other letters, if those take no value.
bool is_name_option(std::string_view word) {
    const auto letter = word.find_first_not_of("EHOQXZlsuv", 1);
    return word.starts_with("--job-") ||
           (word.starts_with('-') && letter < word.size() && word[letter] == 'J');
}

std::optional<std::string> command_name(spank_t spank) {
    constexpr std::size_t longest_file_name = 255;
    int count = 0;
    char** words = nullptr;
    spank_get_item(spank, S_JOB_ARGV, &count, &words);
    if (count < 1 || words == nullptr || *words == nullptr) return std::nullopt;
    const std::string_view path = *words;
    return std::string(path.substr(path.rfind('/') + 1, longest_file_name));
}

}  // namespace

void pass_on_step_name(spank_t spank) {
    if (std::ranges::none_of(srun_options(spank), is_name_option)) return;
    const std::string value = step_tag(spank) + " " + environment("SLURM_JOB_NAME").value_or("");
    setenv(named_step_variable, value.c_str(), 1);
}

void read_step_name(spank_t spank, Recording& recording) {
    const std::string from_srun = job_variable(spank, named_step_variable).value_or("");
    if (!from_srun.empty()) spank_unsetenv(spank, named_step_variable);
    std::string_view job_name = from_srun;
    if (!parse_number(recording.step)) {
        recording.step_name = recording.step;
    } else if (take_until(job_name, ' ') == step_tag(spank)) {
        recording.step_name = std::exchange(recording.job.name, std::nullopt);
        if (!job_name.empty()) recording.job.name = job_name;
    } else {
        recording.step_name = command_name(spank);
    }
}

}  // namespace highwater
