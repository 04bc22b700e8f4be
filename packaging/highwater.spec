# packaging/build defines highwater_version and slurm_version.

Name:           highwater
Version:        %{highwater_version}
Release:        1.slurm%{slurm_version}%{?dist}
Summary:        Memory accounting and reports for Slurm
License:        GPL-2.0-or-later
Source0:        highwater.tar.gz

BuildRequires:  gcc-c++ meson scdoc
BuildRequires:  (slurm-devel or slurm-devel-ohpc)
BuildRequires:  boost-devel cereal-devel cli11-devel elfutils-libelf-devel expected-devel fmt-devel
BuildRequires:  hwloc-devel json-devel libacl-devel rapidjson-devel clang libbpf-devel

# Slurm refuses an accounting plugin built for any other version. OpenHPC's Slurm has its own name.
Requires:       (slurm = %{slurm_version} or slurm-ohpc = %{slurm_version})

# libhighwater.so is private, and nothing links to a plugin.
%global __provides_exclude highwater.*[.]so
%global __requires_exclude ^libhighwater[.]so

%description
Highwater tells a Slurm cluster how much memory each job really needed, and
keeps that answer for the Epilog after the job's cgroup is gone. It also finds
cgroups that jobs left behind and daemons that leak.

%prep
%setup -q -n highwater

%build
# The build turns immediate binding off again for the plugins, which cannot have it.
export CXXFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}"
meson setup build --buildtype=plain -Dunity=on -Dhwloc=enabled -Dprobe=enabled --prefix=%{_prefix} \
    --libdir=%{_libdir} --libexecdir=%{_libexecdir} -Dslurm_plugin_dir=%{_libdir}/slurm
meson compile -C build %{?_smp_mflags}

%install
meson install -C build --no-rebuild --destdir %{buildroot}
rm -r docs/man examples/demo examples/workers.py

%preun
if [ "$1" = 0 ] && grep -qis '^[^#]*jobacct_gather/highwater' /etc/slurm/slurm.conf; then
    echo "highwater: slurm.conf still names jobacct_gather/highwater. Change JobAcctGatherType," >&2
    echo "or no step will start on this host, and neither will Slurm's daemons." >&2
fi
if [ "$1" = 0 ] && grep -qis '^[^#]*CliFilterPlugins=.*highwater' /etc/slurm/slurm.conf; then
    echo "highwater: slurm.conf still names highwater in CliFilterPlugins. Take it out," >&2
    echo "or sbatch, salloc and srun will not start on this host." >&2
fi

# This detaches the kernel probe. An upgrade leaves it to the steps that are running.
if [ "$1" = 0 ]; then
    rm -rf /sys/fs/bpf/highwater /run/highwater-probe
fi

%files
%license LICENSE
%doc README.md docs examples
%{_bindir}/highwater
%{_bindir}/highwater-mail
%{_libdir}/highwater/
%{_libdir}/slurm/cli_filter_highwater.so
%{_libdir}/slurm/jobacct_gather_highwater.so
%{_libdir}/slurm/spank_highwater.so
%{_libexecdir}/highwater/
%{_datadir}/bash-completion/completions/highwater
%{_mandir}/man1/highwater.1*
%{_mandir}/man8/highwater-mail.8*
