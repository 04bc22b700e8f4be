# Catch2 2 has the library too, but no pkg-config file for it.
catch_main = dependency('catch2-with-main', required: false, include_type: 'system')
if not catch_main.found()
  catch_main = cpp.find_library('Catch2WithMain')
endif

test(
  'common',
  executable(
    'common_test',
    'cgroup_test.cpp',
    'gpu_test.cpp',
    'helper_keeper_test.cpp',
    'history_test.cpp',
    'kill_guard_test.cpp',
    'model_test.cpp',
    'options_test.cpp',
    'orphan_test.cpp',
    'pace_test.cpp',
    'proc_test.cpp',
    'program_test.cpp',
    'record_test.cpp',
    'runtime_test.cpp',
    'scanner_test.cpp',
    'settings_test.cpp',
    'signal_processes_test.cpp',
    'stat_flush_test.cpp',
    'store_test.cpp',
    'trace_test.cpp',
    'worker_test.cpp',
    spank_options,
    cpp_args: '-DTRACES="@0@"'.format(meson.project_source_root() / 'tests/traces'),
    dependencies: [helper_parts, catch_main],
  ),
)

subdir('cli')
subdir('health')
subdir('sizing')
