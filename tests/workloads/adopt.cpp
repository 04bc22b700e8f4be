// adopt LIBSLURMFULL NODE JOB COMMAND...
// Joins a job's extern step, as pam_slurm_adopt does for an ssh login, and runs the command.

#include <dlfcn.h>
#include <slurm/slurm.h>
#include <unistd.h>

#include <cstdint>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>

namespace {

template <typename Signature>
Signature* function(void* library, const char* name) {
    void* found = library != nullptr ? dlsym(library, name) : nullptr;
    if (found == nullptr) throw std::runtime_error(std::string("cannot load ") + name);
    return reinterpret_cast<Signature*>(found);
}

void join(const char* path, const std::string& node, const std::string& job) {
    void* library = dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
    function<void(const char*)>(library, "slurm_init")(nullptr);
    auto* connect = function<int(const char*, const char*, slurm_step_id_t*, std::uint16_t*)>(
        library, "stepd_connect");
    auto* add = function<int(int, std::uint16_t, pid_t)>(library, "stepd_add_extern_pid");

    slurm_step_id_t step{};
    step.job_id = static_cast<std::uint32_t>(std::stoul(job));
    step.step_id = SLURM_EXTERN_CONT;
    step.step_het_comp = NO_VAL;
    std::uint16_t protocol = 0;
    const std::string spool = "/var/spool/slurmd-" + node;
    const int stepd = connect(spool.c_str(), node.c_str(), &step, &protocol);
    if (stepd < 0 || add(stepd, protocol, getpid()) != 0) {
        throw std::runtime_error("the job has no extern step that would take this process");
    }
    close(stepd);
}

}  // namespace

int main(int argc, char** argv) {
    try {
        const std::span words(argv, static_cast<std::size_t>(argc));
        if (words.size() < 5) throw std::runtime_error("give LIBSLURMFULL NODE JOB COMMAND...");
        join(words[1], words[2], words[3]);
        execvp(words[4], &words[4]);
        throw std::runtime_error("cannot run the command");
    } catch (const std::exception& error) {
        std::cerr << "adopt: " << error.what() << '\n';
        return 2;
    }
}
