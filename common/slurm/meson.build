common_sources += files('file_pattern.cpp')
client_sources += files(
  'accounting.cpp',
  'config.cpp',
  'ended_runs.cpp',
  'job_id.cpp',
  'job_limits.cpp',
  'job_names.cpp',
  'past_runs.cpp',
  'ranges.cpp',
  'run_sources.cpp',
  'sacct.cpp',
  'sacct_rows.cpp',
  'sacct_run.cpp',
  'scontrol.cpp',
  'site.cpp',
  'whole_nodes.cpp',
)
