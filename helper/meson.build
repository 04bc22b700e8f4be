hwloc = dependency('hwloc', version: '>=2.1', required: get_option('hwloc'), include_type: 'system')
hwloc_flag = hwloc.found() ? ['-DHIGHWATER_HAS_HWLOC'] : []

helper_library = static_library(
  'helper',
  'archive.cpp',
  'detach.cpp',
  'expiry.cpp',
  'numa.cpp',
  'safe_folder.cpp',
  'scanner.cpp',
  'store.cpp',
  'user_file.cpp',
  cpp_args: hwloc_flag,
  dependencies: [common, hwloc],
)
helper_parts = declare_dependency(
  link_with: helper_library,
  compile_args: hwloc_flag,
  dependencies: common,
)

helper = executable(
  'highwater-helper',
  'main.cpp',
  dependencies: helper_parts,
  install: true,
  install_dir: helper_folder,
)
