configure_file(
  input: 'highwater-mail.sh',
  output: 'highwater-mail',
  configuration: {'SLURM_PREFIX': slurm_prefix},
  install_dir: get_option('bindir'),
  install_mode: 'rwxr-xr-x',
)
