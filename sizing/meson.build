sizing_parts = declare_dependency(
  link_with: static_library(
    'sizing',
    'choose.cpp',
    'retry.cpp',
    'run_output.cpp',
    dependencies: common_client,
  ),
  dependencies: common_client,
)

executable(
  'highwater-sizing',
  'main.cpp',
  cpp_args: '-DHIGHWATER_SLURM_PREFIX="@0@"'.format(slurm_prefix),
  dependencies: sizing_parts,
  install: true,
  install_dir: helper_folder,
)
