hwloc = dependency('hwloc', version: '>=2.1', required: get_option('hwloc'), include_type: 'system')
hwloc_flag = hwloc.found() ? ['-DHIGHWATER_HAS_HWLOC'] : []

helper_library = static_library(
  'helper',
  'numa.cpp',
  'scanner.cpp',
  store_writer_sources,
  cpp_args: hwloc_flag,
  dependencies: [common_client, hwloc, store_writer_dependencies],
)
helper_parts = declare_dependency(
  link_with: helper_library,
  compile_args: hwloc_flag,
  dependencies: [common_client, gpu],
)

helper = executable(
  'highwater-helper',
  'main.cpp',
  dependencies: helper_parts,
  install: true,
  install_dir: helper_folder,
)
