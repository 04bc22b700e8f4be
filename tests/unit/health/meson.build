test(
  'health',
  executable(
    'health_test',
    'cgroups_test.cpp',
    'daemon_test.cpp',
    'doctor_test.cpp',
    'leak_test.cpp',
    'options_test.cpp',
    'slurm_conf_test.cpp',
    'table_test.cpp',
    '../../../plugins/spank/heapwatch.cpp',
    dependencies: [cli, catch_main],
    link_args: '-Wl,--export-dynamic-symbol=plugin_version',
  ),
  timeout: 120,
)
