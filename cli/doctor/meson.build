cli_dependencies += dependency('libelf', include_type: 'system')
cli_args += [
  '-DHIGHWATER_PLUGIN_DIR="@0@"'.format(plugin_folder),
  '-DHIGHWATER_LIBRARY="@0@"'.format(library_folder / 'libhighwater.so'),
  '-DHIGHWATER_HELPER="@0@"'.format(helper_folder / 'highwater-helper'),
]

cli_sources += files(
  'command.cpp',
  'configuration.cpp',
  'context.cpp',
  'daemons.cpp',
  'installation.cpp',
  'kernel.cpp',
  'plugin_version.cpp',
  'report.cpp',
  'state_folder.cpp',
  'test_job.cpp',
)
