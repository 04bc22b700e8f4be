# The command as one static file, from the same objects. Only 'ninja cli/portable/highwater' builds it.
static_dependencies = [dependency('libelf', static: true, include_type: 'system'), threads]

# They go by their paths, since link_with would bring their shared dependencies along.
libraries = [cli_library, common_client_library, gpu_library, common_library]
link_args = ['-static', '-s', '-Wl,--wrap=getpwuid,--wrap=getpwuid_r,--wrap=getgrouplist']
foreach each : libraries
  link_args += each.full_path()
endforeach

executable(
  'highwater',
  'libelf.cpp',
  'nvidia_smi.cpp',
  'users.cpp',
  libcgroup_source,
  objects: command.extract_all_objects(recursive: false),
  link_depends: libraries,
  link_whole: static_library(
    'fmt',
    'fmt.cpp',
    cpp_args: ['-fkeep-inline-functions', '-Wno-ignored-optimization-argument'],
    override_options: ['optimization=0'],  # An optimiser drops some of the templates' instances.
    dependencies: fmt.partial_dependency(includes: true),
    build_by_default: false,
  ),
  include_directories: root,
  dependencies: static_dependencies,
  link_args: link_args,
  # The linker warns of each of the C library's look-ups, even in code that it then drops.
  override_options: ['werror=false'],
  build_by_default: false,
)
