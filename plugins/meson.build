slurm_prefix = get_option('slurm_prefix')
slurm_headers = declare_dependency(
  compile_args: slurm_prefix == '/usr' ? [] : ['-isystem', slurm_prefix / 'include'],
)
if not cpp.has_header('slurm/spank.h', dependencies: slurm_headers)
  error(
    'Slurm\'s headers are not in @0@/include.'.format(slurm_prefix),
    'Install libslurm-dev or slurm-devel, or give Slurm\'s prefix with -Dslurm_prefix=PATH.',
  )
endif

number = cpp.compute_int(
  'SLURM_VERSION_NUMBER',
  prefix: '#include <slurm/slurm_version.h>',
  dependencies: slurm_headers,
)
minor = number / 256 % 256
slurm_version = '@0@.@1@@2@.@3@'.format(number / 65536, minor / 10, minor % 10, number % 256)
if not cpp.compiles(files('slurm_internals.hpp'), args: '-std=c++20', dependencies: slurm_headers)
  error(
    'Highwater does not know Slurm @0@.'.format(slurm_version),
    'Check plugins/slurm_internals.hpp against its source, and widen the range there.',
  )
endif

# Slurm looks in LIBDIR/slurm, which Debian renames.
plugin_folder = get_option('slurm_plugin_dir')
triplet = run_command(cpp.cmd_array(), '-print-multiarch', check: false).stdout().strip()
foreach folder : ['lib' / triplet / 'slurm-wlm', 'lib' / triplet / 'slurm', 'lib64/slurm', 'lib/slurm']
  if plugin_folder == '' and import('fs').is_dir(slurm_prefix / folder)
    plugin_folder = slurm_prefix / folder
  endif
endforeach
if plugin_folder == ''
  on_debian = slurm_prefix == '/usr' and import('fs').exists('/etc/debian_version')
  plugin_folder = slurm_prefix / get_option('libdir') / (on_debian ? 'slurm-wlm' : 'slurm')
  message('Slurm has no plugin folder yet. If it will be elsewhere, give -Dslurm_plugin_dir=PATH.')
endif
summary({'Slurm': slurm_version, 'Slurm prefix': slurm_prefix, 'Plugin folder': plugin_folder})

# Slurm unloads a plugin while slurmstepd runs on, so ours must stay mapped. And each daemon has
# only some of the functions that a plugin calls, so they must be bound lazily.
stay_loaded = ['-Wl,-z,nodelete']
plugin_link_args = stay_loaded + [
  '-Wl,-z,lazy',
  '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
]
plugin_args = [
  '-DHIGHWATER_HELPER="@0@"'.format(helper_folder / 'highwater-helper'),
  '-DHIGHWATER_SIZING="@0@"'.format(helper_folder / 'highwater-sizing'),
  '-fplt',
]

# Slurm keeps each plugin's symbols to itself, so they share one sampler through this library.
library_folder = get_option('prefix') / get_option('libdir') / 'highwater'
library = shared_library(
  'highwater',
  'submission.cpp',
  'task_epilog.cpp',
  include_directories: root,
  link_whole: common_library,
  link_args: stay_loaded + ['-Wl,--version-script=' + meson.current_source_dir() / 'library.map'],
  link_depends: 'library.map',
  dependencies: [fmt, threads],
  install: true,
  install_dir: library_folder,
)

# The parts that touch no Slurm, which the unit tests link too.
spank_options = files('spank/options.cpp', 'spank/signal_processes.cpp')
device_sources = files('jobacct_gather/accounts.cpp', 'jobacct_gather/devices.cpp')
plugin_sources = {
  'jobacct_gather_highwater': device_sources + files(
    'jobacct_gather/accounting.cpp',
    'jobacct_gather/plugin.cpp',
    'jobacct_gather/profile.cpp',
    'jobacct_gather/reaper.cpp',
    'jobacct_gather/task_cgroups.cpp',
  ),
  'spank_highwater': spank_options + files(
    'spank/command_line.cpp',
    'spank/epilog.cpp',
    'spank/heapwatch.cpp',
    'spank/job_identity.cpp',
    'spank/job_output.cpp',
    'spank/memory_request.cpp',
    'spank/option_passing.cpp',
    'spank/plugin.cpp',
    'spank/retry.cpp',
    'spank/retry_watch.cpp',
    'spank/site_settings.cpp',
    'spank/step.cpp',
    'spank/step_context.cpp',
    'spank/step_name.cpp',
  ),
  'cli_filter_highwater': program_source + files('cli_filter/plugin.cpp'),
}

plugins = []
foreach name, sources : plugin_sources
  plugins += shared_module(
    name,
    sources,
    name_prefix: '',
    cpp_args: plugin_args,
    include_directories: root,
    link_with: library,
    link_args: plugin_link_args,
    link_depends: 'exports.map',
    dependencies: [slurm_headers, fmt, threads, dependency('dl')],
    install: true,
    install_dir: plugin_folder,
    install_rpath: library_folder,
  )
endforeach
