scdoc = find_program('scdoc')
foreach page : ['tpool.1', 'tpool-map.1', 'tpool-recipes.7', 'tpoold-performance.7',
   'tpoold.conf.5', 'tpoold-resources.7', 'tpoold-protocol.7', 'tpoold-internals.7', 'tpoold.8',
   'tpoold-slurm.7', 'tpool-python.7']
  custom_target(page, input: page + '.scd', output: page, command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
endforeach
