unit_kinds = {
  'system': {'target': 'multi-user.target', 'rights': 'SocketMode=0660\nSocketGroup=tpool', 'ordering': '\n'.join([
    '# Jobs may need any of these, from their start until they have ended at a shutdown.',
    'Wants=network-online.target',
    'After=network-online.target remote-fs.target nss-lookup.target nss-user-lookup.target time-sync.target',
  ])},
  'user': {'target': 'default.target', 'rights': 'SocketMode=0600', 'ordering': ''},
}
foreach kind, values : unit_kinds
  directory = get_option(kind + '_unit_dir')
  foreach unit : ['tpoold.service', 'tpoold-jobs.service', 'tpoold.socket']
    install_data(
      configure_file(input: unit + '.in', output: kind + '-' + unit,
        configuration: values + {'bindir': bindir, 'helperdir': helperdir, 'kind': kind}),
      rename: unit, install_dir: directory)
  endforeach
endforeach

install_data('end-jobs.sh', rename: 'end-jobs', install_dir: helperdir)
install_data('tpoold.sysusers', rename: 'tpoold.conf', install_dir: 'lib/sysusers.d')
meson.add_install_script('after-install.sh', prefix)
