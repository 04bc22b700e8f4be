cli_sources += files(
  'child.cpp',
  'command.cpp',
  'gap_evidence.cpp',
  'job_cgroup.cpp',
  'kill_watch.cpp',
  'meter.cpp',
  'monitor.cpp',
  'place.cpp',
  'plugin_figure.cpp',
  'process_tree.cpp',
  'shared_pages.cpp',
  'signal_witness.cpp',
)
