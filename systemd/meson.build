unit_kinds = {
  'system': {'target': 'multi-user.target', 'rights': 'SocketMode=0660\nSocketGroup=tpool'},
  'user': {'target': 'default.target', 'rights': 'SocketMode=0600'},
}
foreach kind, values : unit_kinds
  directory = get_option(kind + '_unit_dir')
  foreach unit : ['tpoold.service', 'tpoold.socket']
    install_data(
      configure_file(input: unit + '.in', output: kind + '-' + unit,
        configuration: values + {'bindir': bindir}),
      rename: unit, install_dir: directory)
  endforeach
endforeach

install_data('tpoold.sysusers', rename: 'tpoold.conf', install_dir: 'lib/sysusers.d')
meson.add_install_script('after-install.sh', prefix)
