// Loads the BPF object with libbpf, and attaches its programs.
#pragma once

#include <vector>

#include "common/kernel/probe_status.hpp"

namespace highwater {

// fentry is the cheaper, but AArch64 lacks it before Linux 6.0. And if a task is preempted inside
// an fentry program, the kernel skips that program on that CPU until the task is back, which loses
// other tasks' peaks. A kprobe's program cannot be preempted.
enum class Attachment { fentry, kprobe };

// The probe stays attached while this process lives, or for good if it is pinned.
struct AttachedProbe {
    ProbeStatus status;
    bool pinned = false;  // which needs bpffs, and for kprobes Linux 5.15
};

Result<AttachedProbe> attach_probe(Attachment attachment);

}  // namespace highwater
