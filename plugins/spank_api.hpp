// Slurm 22.05's header declares the hooks without C linkage.
#pragma once

extern "C" {
#include <slurm/spank.h>
}
