libcgroup = dependency('libcgroup', required: get_option('libcgroup'), include_type: 'system')
cli_dependencies += libcgroup
if libcgroup.found()
  cli_args += '-DHIGHWATER_HAS_LIBCGROUP'
endif

cli_sources += files(
  'cgroup_audit.cpp',
  'hierarchies.cpp',
  'job_cgroups.cpp',
  'live_jobs.cpp',
  'probe_use.cpp',
  'process_table.cpp',
  'site.cpp',
)
