project(
  'highwater',
  'cpp',
  version: '1.2.0',
  license: 'GPL-2.0-or-later',
  meson_version: '>=0.62',
  default_options: [
    'cpp_std=c++20',
    'buildtype=debugoptimized',
    'warning_level=3',
    # Most of a file's compile time goes on headers, which -Dunity=on reads once for so many.
    'unity_size=32',
    # Slurm's own functions are resolved when it loads a plugin.
    'b_lundef=false',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-Wconversion',
  '-Wshadow',
  '-DHIGHWATER_VERSION="@0@"'.format(meson.project_version()),
  language: 'cpp',
)

# Each program takes only what it uses of the core, also in a unity build.
add_project_arguments('-ffunction-sections', '-fdata-sections', language: 'cpp')
add_project_link_arguments('-Wl,--gc-sections', language: 'cpp')

root = include_directories('.')
fmt = dependency('fmt', include_type: 'system')
json = dependency('nlohmann_json', include_type: 'system')
threads = dependency('threads')
cpp.has_header('tl/expected.hpp', required: true)
cpp.has_header('rapidjson/reader.h', required: true)
cpp.has_header('cereal/cereal.hpp', required: true)

helper_folder = get_option('prefix') / get_option('libexecdir') / 'highwater'

subdir('common')
if get_option('plugins')
  subdir('helper')
  subdir('probe')
  subdir('plugins')
  subdir('sizing')
  subdir('docs/man')
else
  assert(not get_option('tests'), 'The unit tests need -Dplugins=true.')
  slurm_prefix = get_option('slurm_prefix')
  plugin_folder = get_option('slurm_plugin_dir')
  library_folder = get_option('prefix') / get_option('libdir') / 'highwater'
endif
subdir('cli')
if get_option('tests')
  subdir('tests/unit')
  subdir('tests/native')
  subdir('tests/fuzz')
endif
