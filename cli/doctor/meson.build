cli_dependencies += dependency('libelf', include_type: 'system')
cli_args += [
  '-DHIGHWATER_PLUGIN_DIR="@0@"'.format(plugin_folder),
  '-DHIGHWATER_LIBRARY="@0@"'.format(library_folder / 'libhighwater.so'),
  '-DHIGHWATER_HELPER="@0@"'.format(helper_folder / 'highwater-helper'),
  '-DHIGHWATER_HAS_PLUGINS=@0@'.format(get_option('plugins').to_int()),
]

cli_sources += files(
  'command.cpp',
  'configuration.cpp',
  'context.cpp',
  'daemons.cpp',
  'for_user.cpp',
  'installation.cpp',
  'kernel.cpp',
  'plugin_version.cpp',
  'report.cpp',
  'state_folder.cpp',
  'test_job.cpp',
)
