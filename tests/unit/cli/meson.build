test(
  'cli',
  executable(
    'cli_test',
    'accounting_test.cpp',
    'advice_test.cpp',
    'ended_runs_test.cpp',
    'mail_test.cpp',
    'node_test.cpp',
    'output_test.cpp',
    'series_test.cpp',
    'site_test.cpp',
    'sources_test.cpp',
    'waste_test.cpp',
    'whole_job_test.cpp',
    cpp_args: '-DHIGHWATER_MAIL="@0@"'.format(meson.project_build_root() / 'cli/mail/highwater-mail'),
    dependencies: [cli, catch_main],
  ),
)
