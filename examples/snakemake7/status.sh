#!/bin/sh
# Tells Snakemake whether a job is "running", a "success" or has "failed". A job that has been
# requeued for more memory is still running.

job=${1%%;*} # sbatch --parsable may add the cluster's name

# slurmctld forgets a job some minutes after its end. If it cannot be reached, the state is unknown
# for now.
state=$(squeue --noheader --states=all --format=%T --jobs="$job" 2>&1)
case $state in
'' | *'Invalid job id'*)
    state=$(sacct --noheader --allocations --parsable2 --format=State --jobs="$job" | tail -n 1)
    ;;
esac

case $state in
COMPLETED) echo success ;;
BOOT_FAIL | CANCELLED* | DEADLINE | FAILED | NODE_FAIL | OUT_OF_MEMORY | PREEMPTED | TIMEOUT)
    echo failed
    ;;
*) echo running ;;
esac
