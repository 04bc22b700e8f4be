cli11 = dependency('CLI11', include_type: 'system')

cli_sources = files(
  'advise/apply.cpp',
  'advise/command.cpp',
  'advise/report.cpp',
  'advise/runs.cpp',
  'advise/workflow.cpp',
  'jobs/archived.cpp',
  'jobs/found_job.cpp',
  'jobs/node_spread.cpp',
  'jobs/records.cpp',
  'jobs/running.cpp',
  'options.cpp',
  'plot/chart.cpp',
  'plot/command.cpp',
  'plot/gpu_panel.cpp',
  'plot/node_bars.cpp',
  'plot/step_lanes.cpp',
  'shell/calendar.cpp',
  'shell/output_file.cpp',
  'shell/paragraph.cpp',
  'shell/table.cpp',
  'shell/terminal.cpp',
  'show/command.cpp',
  'show/export.cpp',
  'show/kills.cpp',
  'show/report.cpp',
)
cli_dependencies = [common_client, gpu, json, cli11]
cli_args = []
foreach folder : [
  'node',
  'top',
  'waste',
  'mail',
  'backtest',
  'metrics',
  'cgroups',
  'leak',
  'doctor',
  'run',
]
  subdir(folder)
endforeach

cli_library = static_library('cli', cli_sources, cpp_args: cli_args, dependencies: cli_dependencies)
cli = declare_dependency(link_with: cli_library, dependencies: cli_dependencies)

command = executable(
  'highwater',
  'main.cpp',
  cpp_args: '-DHIGHWATER_SLURM_PREFIX="@0@"'.format(slurm_prefix),
  dependencies: cli,
  install: true,
)
subdir('portable')

install_data(
  'completion.bash',
  rename: 'highwater',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
