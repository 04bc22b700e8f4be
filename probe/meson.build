wanted = get_option('probe')
libbpf = dependency('libbpf', version: '>=0.5', required: wanted, include_type: 'system')
clang = find_program('clang', version: '>=12', required: wanted)

# libbpf's names for the machines whose registers it knows, which kprobes need.
arches = {'x86_64': 'x86', 'aarch64': 'arm64', 'ppc64': 'powerpc'}
wanted = wanted.require(
  host_machine.cpu_family() in arches and host_machine.endian() == 'little',
  error_message: 'the probe is for x86-64, AArch64 and ppc64le',
)
has_probe = wanted.allowed() and libbpf.found() and clang.found()
summary('Kernel probe', has_probe, bool_yn: true)
if not has_probe
  subdir_done()
endif

# For the BPF target, clang does not look where Debian or its cross compilers keep <asm/types.h>.
triplet = run_command(cpp.cmd_array(), '-print-multiarch', check: false).stdout().strip()
bpf_object = custom_target(
  input: 'probe.bpf.c',
  output: 'probe.bpf.o',
  depfile: 'probe.bpf.d',
  command: [
    clang, '-target', 'bpfel', '-mcpu=v2', '-O2', '-g', '-Wall', get_option('werror') ? '-Werror' : [],
    '-D__TARGET_ARCH_' + arches[host_machine.cpu_family()],
    '-I', meson.project_source_root(),
    '-ffile-prefix-map=@0@/='.format(meson.project_source_root()),
    '-idirafter', libbpf.get_variable('includedir'),
    '-idirafter', '/usr/include' / triplet,
    '-idirafter', '/usr' / triplet / 'include',
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)
embedded = custom_target(
  input: ['embed.S', bpf_object],
  output: 'embed.o',
  command: [cpp.cmd_array(), '-DOBJECT="@INPUT1@"', '-c', '@INPUT0@', '-o', '@OUTPUT@'],
  env: {'CCACHE_DISABLE': '1'},  # ccache can overlook .incbin, and would embed an older probe.
)

executable(
  'highwater-probe',
  'attach.cpp',
  'main.cpp',
  embedded,
  dependencies: [common_client, libbpf],
  install: true,
  install_dir: helper_folder,
)
