# A profile for Snakemake 8 and later, with snakemake-executor-plugin-slurm installed.
# Run: snakemake --profile PATH/TO/THIS/FOLDER
#
# Each rule's mem_mb is lowered to what the rule's earlier jobs needed, and a job that runs out of
# memory is run again by Slurm with more. The executor names the rule in the job's comment, by which
# Highwater matches the runs. It takes a requeued job for one that is still running.
executor: slurm
default-resources:
  mem_mb: 4000
  # A rule that sets slurm_extra itself must repeat these options.
  slurm_extra: "'--requeue --mem-auto --mem-retry'"
jobs: 100
latency-wait: 60
