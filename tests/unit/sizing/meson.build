test(
  'sizing',
  executable(
    'sizing_test',
    'auto_test.cpp',
    'backtest_test.cpp',
    'retry_test.cpp',
    spank_options,
    dependencies: [cli, catch_main],
  ),
)
