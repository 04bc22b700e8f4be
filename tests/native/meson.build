stand_ins = []
foreach name : ['hanging_helper', 'silent_helper']
  stand_ins += executable(name, name + '.cpp', include_directories: root)
endforeach

stuck_device = shared_module('stuck_device', 'stuck_device.cpp')

lifecycle = executable(
  'lifecycle_test',
  'deadline_test.cpp',
  'devices_test.cpp',
  'fake_kernel.cpp',
  'fake_slurm.cpp',
  'fake_step.cpp',
  'fake_time.cpp',
  'lifecycle_test.cpp',
  device_sources,
  cpp_args: [
    '-DSTUCK_DEVICE="@0@"'.format(stuck_device.full_path()),
    '-DGATHER_PLUGIN="@0@"'.format(plugins[0].full_path()),
    '-DSPANK_PLUGIN_FILE="@0@"'.format(plugins[1].full_path()),
    '-DHELPER="@0@"'.format(helper.full_path()),
    '-DHANGING_HELPER="@0@"'.format(stand_ins[0].full_path()),
    '-DSILENT_HELPER="@0@"'.format(stand_ins[1].full_path()),
  ],
  include_directories: root,
  link_with: library,
  # AddressSanitizer's runtime without its instrumentation: LeakSanitizer, and the heap's size.
  link_args: get_option('b_sanitize') == 'none' ? ['-fsanitize=address'] : [],
  export_dynamic: true,
  dependencies: [catch_main, slurm_headers, fmt, threads, dependency('dl')],
)
suites = {
  'plugins': '~[long]~[deadlines]',
  'deadlines': '[deadlines]',
  'threads': '[threads]',
  'leaks': '[long]',
}
programs = plugins + stand_ins + [helper, stuck_device]
foreach suite, cases : suites
  test(suite, lifecycle, args: cases, suite: suite, depends: programs, timeout: 180)
endforeach
alias_target('lifecycle', lifecycle, programs)
