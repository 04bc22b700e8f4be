// The options that sbatch, salloc or srun has parsed, by their long names.
#pragma once

#include <optional>
#include <string>

#include "common/base/text.hpp"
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

    // Missing unless the user has given a size with exactly one of --mem and --mem-per-cpu.
    [[nodiscard]] std::optional<MemoryOption> request() const {
        const auto per_node = given("mem");
        const auto per_cpu = given("mem-per-cpu");
        const auto size = parse_size(per_node.value_or(per_cpu.value_or("")));
        if (size <= Bytes{} || (per_node && per_cpu) || given("mem-per-gpu")) return std::nullopt;
        return MemoryOption{per_node ? Per::node : Per::cpu, *size};
    }

    void set_request(const MemoryOption& option) const {
        set(option.per == Per::node ? "mem" : "mem-per-cpu", mem_option_text(option.size));
    }

    [[nodiscard]] bool of_sbatch() const { return value("requeue") != "invalid-context"; }

    // Why this job could not run again after a kill. Empty if it could.
    [[nodiscard]] std::string retry_obstacle() const {
        if (!of_sbatch()) return "only a job from sbatch can run again";
        if (value("requeue") == "no-requeue") return "the job has --no-requeue";
        return submission().site_retries() ? "" : "this site has turned retries off";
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
