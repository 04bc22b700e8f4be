common_sources += files(
  'cgroup.cpp',
  'cgroup_v1.cpp',
  'cgroup_v2.cpp',
  'control_file.cpp',
  'kernel_log.cpp',
  'node_traits.cpp',
  'probe.cpp',
  'probe_status.cpp',
  'proc.cpp',
  'runtime.cpp',
  'slurm_cgroups.cpp',
  'stat_flush.cpp',
  'step_reader.cpp',
  'taskstats.cpp',
)
client_sources += files('detach.cpp')
