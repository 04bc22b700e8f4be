catch2 = dependency('catch2', include_type: 'system')
catch_main = declare_dependency(
  link_with: static_library('catch_main', 'main.cpp', dependencies: catch2),
  dependencies: catch2,
)

test(
  'common',
  executable(
    'common_test',
    'cgroup_test.cpp',
    'model_test.cpp',
    'options_test.cpp',
    'proc_test.cpp',
    'record_test.cpp',
    'scanner_test.cpp',
    'settings_test.cpp',
    'store_test.cpp',
    'worker_test.cpp',
    spank_options,
    dependencies: [helper_parts, catch_main],
  ),
)

subdir('cli')
subdir('health')
