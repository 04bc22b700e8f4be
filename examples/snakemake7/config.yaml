# A profile for Snakemake 7. Run: snakemake --profile PATH/TO/THIS/FOLDER
#
# Each rule's mem_mb is lowered to what the rule's earlier jobs needed, and a job that runs out of
# memory is run again by Slurm with more. Snakemake sees only how its last run ended.
cluster: >-
  sbatch --parsable --job-name=smk-{rule} --cpus-per-task={threads}
  --mem={resources.mem_mb} --mem-auto --mem-retry
cluster-status: status.sh
cluster-cancel: scancel
default-resources:
  - mem_mb=4000
jobs: 100
max-status-checks-per-second: 1
latency-wait: 60
