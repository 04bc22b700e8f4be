libcgroup = dependency('libcgroup', required: get_option('libcgroup'), include_type: 'system')
cli_dependencies += libcgroup

cli_args = [
  '-DHIGHWATER_PLUGIN_DIR="@0@"'.format(plugin_folder),
  '-DHIGHWATER_LIBRARY="@0@"'.format(library_folder / 'libhighwater.so'),
  '-DHIGHWATER_HELPER="@0@"'.format(helper_folder / 'highwater-helper'),
]
if libcgroup.found()
  cli_args += '-DHIGHWATER_HAS_LIBCGROUP'
endif

cli_sources += files(
  'cgroups/audit.cpp',
  'cgroups/command.cpp',
  'cgroups/hierarchies.cpp',
  'cgroups/metrics.cpp',
  'cgroups/report.cpp',
  'cgroups/survey.cpp',
  'cgroups/witnesses.cpp',
  'doctor/command.cpp',
  'doctor/configuration.cpp',
  'doctor/daemons.cpp',
  'doctor/installation.cpp',
  'doctor/kernel.cpp',
  'doctor/patient.cpp',
  'doctor/plugin_file.cpp',
  'doctor/state_folder.cpp',
  'doctor/trial_job.cpp',
  'json.cpp',
  'leak/cells.cpp',
  'leak/command.cpp',
  'leak/curve.cpp',
  'leak/diagnosis.cpp',
  'leak/job_count.cpp',
  'leak/journal.cpp',
  'leak/probe.cpp',
  'leak/report.cpp',
  'leak/sample.cpp',
  'leak/table.cpp',
  'leak/trend.cpp',
  'leak/watch.cpp',
  'processes.cpp',
  'wording.cpp',
)
