// Loads the BPF object with libbpf, and attaches its programs.
#pragma once

#include <vector>

#include "common/kernel/probe_status.hpp"

namespace highwater {

// fentry is the cheaper. Kprobes are for kernels that lack it, such as AArch64's before Linux 6.0.
enum class Attachment { fentry, kprobe };

// The probe stays attached while this process lives, or for good if it is pinned.
struct AttachedProbe {
    ProbeStatus status;
    bool pinned = false;  // which needs bpffs, and for kprobes Linux 5.15
};

Result<AttachedProbe> attach_probe(Attachment attachment);

}  // namespace highwater
