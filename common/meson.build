# Each folder uses only those before it in this list.
common_sources = files('settings.cpp')
# All of common_sources is loaded into slurmstepd. What only Slurm's clients need is kept apart.
client_sources = []
common_dependencies = [fmt, json, threads]
foreach folder : ['base', 'model', 'record', 'facts', 'advice', 'kernel', 'store', 'slurm', 'render', 'sampler', 'gpu']
  subdir(folder)
endforeach

common_library = static_library(
  'common',
  common_sources,
  include_directories: root,
  dependencies: common_dependencies,
)

common = declare_dependency(
  link_with: common_library,
  include_directories: root,
  dependencies: [fmt, threads],
)

common_client_library = static_library('common_client', client_sources, dependencies: [common, json])
common_client = declare_dependency(link_with: common_client_library, dependencies: common)

gpu_library = static_library('gpu', gpu_sources, dependencies: common)
nvml_library = static_library('nvml', nvml_source, dependencies: [common, dependency('dl')])
gpu = declare_dependency(link_with: [gpu_library, nvml_library], dependencies: common)
