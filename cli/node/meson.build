libcgroup = dependency('libcgroup', required: get_option('libcgroup'), include_type: 'system')

# It is a library of its own so that the portable file can leave libcgroup out.
libcgroup_source = files('libcgroup_mounts.cpp')
cli_dependencies += declare_dependency(
  link_with: static_library(
    'libcgroup_mounts',
    libcgroup_source,
    cpp_args: libcgroup.found() ? ['-DHIGHWATER_HAS_LIBCGROUP'] : [],
    include_directories: root,
    dependencies: libcgroup,
  ),
)

cli_sources += files(
  'cgroup_audit.cpp',
  'hierarchies.cpp',
  'job_cgroups.cpp',
  'live_jobs.cpp',
  'probe_use.cpp',
  'process_table.cpp',
  'site.cpp',
)
