lifecycle = executable(
  'lifecycle_test',
  'fake_kernel.cpp',
  'fake_slurm.cpp',
  'fake_step.cpp',
  'lifecycle_test.cpp',
  cpp_args: [
    '-DGATHER_PLUGIN="@0@"'.format(plugins[0].full_path()),
    '-DSPANK_PLUGIN_FILE="@0@"'.format(plugins[1].full_path()),
    '-DHELPER="@0@"'.format(helper.full_path()),
  ],
  include_directories: root,
  link_with: library,
  export_dynamic: true,
  dependencies: [catch_main, slurm_headers, fmt, threads, dependency('dl')],
)
foreach suite, cases : {'plugins': '~[long]', 'threads': '[threads]', 'leaks': '[long]'}
  test(suite, lifecycle, args: cases, suite: suite, depends: plugins + [helper], timeout: 180)
endforeach
alias_target('lifecycle', lifecycle, plugins, helper)
