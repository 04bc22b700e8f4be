#!/bin/sh
# Tells Snakemake whether a job is "running", a "success" or has "failed". A job that has been
# requeued for more memory is still running.

job=${1%%;*} # sbatch --parsable may add the cluster's name

# slurmctld forgets a job some minutes after its end. If neither it nor slurmdbd can be reached, the
# job counts as running.
state=$(squeue --noheader --states=all --format=%T --jobs="$job" 2>/dev/null)
if [ -z "$state" ]; then
    state=$(sacct --noheader --allocations --parsable2 --format=State --jobs="$job" | tail -n 1)
fi

case $state in
COMPLETED) echo success ;;
BOOT_FAIL | CANCELLED* | DEADLINE | FAILED | NODE_FAIL | OUT_OF_MEMORY | PREEMPTED | TIMEOUT)
    echo failed
    ;;
*) echo running ;;
esac
