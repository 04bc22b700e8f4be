test(
  'cli',
  executable(
    'cli_test',
    'accounting_test.cpp',
    'advice_test.cpp',
    'node_test.cpp',
    'output_test.cpp',
    'site_test.cpp',
    dependencies: [cli, catch_main],
  ),
)
