common_sources += files(
  'cgroup_sampler.cpp',
  'gpu_messages.cpp',
  'gpu_watcher.cpp',
  'helper_keeper.cpp',
  'helper_process.cpp',
  'kill_guard.cpp',
  'limit_warning.cpp',
  'oom_kills.cpp',
  'probe_user.cpp',
  'pss_source.cpp',
  'step_monitor.cpp',
  'step_sampler.cpp',
)
