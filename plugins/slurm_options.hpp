// The options that sbatch, salloc or srun has parsed, by their long names.
#pragma once

#include <optional>
#include <string>

#include "plugins/slurm_internals.hpp"
#include "plugins/submission.hpp"

namespace highwater {

class SlurmOptions {
public:
    explicit SlurmOptions(slurm::Options* options) : options_(options) {}

    // Missing if the user has not given it.
    [[nodiscard]] std::optional<std::string> given(const char* name) const {
        if (!slurm::slurm_option_isset(options_, name)) return std::nullopt;
        return value(name);
    }

    void set(const char* name, const std::string& text) const {
        slurm::slurm_option_set(options_, name, text.c_str(), false);
    }

    [[nodiscard]] bool of_sbatch() const { return value("requeue") != "invalid-context"; }

    // Why this job could not run again after a kill. Empty if it could.
    [[nodiscard]] std::string retry_obstacle() const {
        if (!of_sbatch()) return "only a job from sbatch can run again";
        if (value("requeue") == "no-requeue") return "the job has --no-requeue";
        return submission().site_retries ? "" : "this site has turned retries off";
    }

private:
    [[nodiscard]] std::string value(const char* name) const {
        void* text = slurm::slurm_option_get(options_, name);
        std::string copy = text != nullptr ? static_cast<const char*>(text) : "";
        slurm::slurm_xfree(&text);
        return copy;
    }

    slurm::Options* options_;
};

}  // namespace highwater
