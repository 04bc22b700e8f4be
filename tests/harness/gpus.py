"""Stand-in GPUs. tests/workloads/stand_in_nvml.cpp says what each file means."""

GIB = 1 << 30
A100 = "81920 NVIDIA A100-SXM4-80GB"
SLICE = "10240 NVIDIA A100-SXM4-80GB MIG 1g.10gb"

HOLD = """
hold() {
    local file=${STAND_IN_GPUS:-/run/gpus}/$1/$BASHPID
    echo "$(($2 * 1024)) ${3:-0} $((${4:-0} * 1024))" >"$file.new"
    mv "$file.new" "$file.held"
}
"""
"""Bash for `hold CARD GIB [UTILIZATION [PEAK_GIB]]`, by the shell or subshell that calls it."""

NVIDIA_SMI = """#!/bin/bash
cd "$STAND_IN_GPUS" || exit 9
[ "$2" = --format=csv,noheader,nounits ] || exit 2
for card in [0-9]*; do
    read -r total name <"$card/card"
    used=0 busy=0
    for file in "$card"/*.held; do
        pid=${file#*/} && pid=${pid%.held}
        [ -e "/proc/$pid" ] || continue
        read -r mib utilization _ <"$file"
        used=$((used + mib)) busy=$((busy + utilization))
        [ "$1" = --query-compute-apps=gpu_uuid,pid,used_memory ] && echo "GPU-$card, $pid, $mib"
    done
    case $1 in
    --query-gpu=uuid,memory.total,mig.mode.current,name) echo "GPU-$card, $total, [N/A], $name" ;;
    --query-gpu=uuid,memory.used,utilization.gpu) echo "GPU-$card, $used, $busy" ;;
    esac
done
"""
"""What the portable command asks instead of the library."""
