cli_sources += files(
  'cgroup_metrics.cpp',
  'command.cpp',
  'job_metrics.cpp',
)
