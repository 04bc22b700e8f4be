common_sources += files(
  'helper_keeper.cpp',
  'helper_process.cpp',
  'job_watch.cpp',
  'memory_watch.cpp',
  'process_watch.cpp',
  'step_monitor.cpp',
  'step_sampler.cpp',
  'watched_cgroup.cpp',
)
