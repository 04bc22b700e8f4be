common_sources += files(
  'state_folder.cpp',
)
