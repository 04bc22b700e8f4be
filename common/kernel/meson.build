common_sources += files(
  'cgroup.cpp',
  'cgroup_v1.cpp',
  'cgroup_v2.cpp',
  'control_file.cpp',
  'kernel_log.cpp',
  'proc.cpp',
  'slurm_cgroups.cpp',
)
