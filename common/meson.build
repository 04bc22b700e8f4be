# Each folder uses only those before it in this list.
common_sources = files('settings.cpp')
common_dependencies = [fmt, json, threads]
foreach folder : ['base', 'model', 'record', 'advice', 'kernel', 'store', 'render', 'sampler']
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
