include = include_directories('.')

# Each layer: the layers that it may include, and the libraries that it needs. Its files are those
# in its directory, but for the ones that belong to a single program.
layers = {
  'base': [[], [jansson, libresolv, libm, threads]],
  'wire': [['base'], []],
  'loop': [['base'], [libevent, libbsd_headers]],
  'pool': [['base'], [libbsd_headers]],
  'sched': [['base', 'wire', 'pool'], []],
  'config': [['base', 'wire', 'pool'], [inih]],
  'store': [['base', 'wire', 'loop'], [sqlite]],
  'worker': [['base', 'wire', 'loop', 'config', 'store'], [librt]],
  'gpu': [['base'], []],
  'jobs': [['gpu', 'base', 'wire', 'loop', 'pool', 'sched', 'config', 'store', 'worker'], []],
  'server': [['base', 'wire', 'store', 'jobs'], []],
  'daemon': [['base', 'wire', 'config', 'worker', 'jobs', 'server'], [libsystemd]],
  'runner': [['base', 'wire'], []],
  'tune': [['base', 'pool', 'sched'], []],
  'cli': [['base', 'wire'], [libbsd_headers]],
  'cli/batch': [['base', 'wire', 'cli'], [libcsv, sqlite]],
  'cli/view': [['base', 'wire', 'cli', 'tune'], [smartcols, ncurses]],
  'slurm': [['base', 'cli'], []],
}

layer_files = find_program('layer-files.sh')
libraries = {}
layer = {}
foreach directory, parts : layers
  name = directory.split('/')[-1]
  needs = parts[1]
  foreach lower : parts[0]
    needs += layer[lower]
  endforeach
  sources = files(run_command(layer_files, directory, check: true).stdout().split())
  custom_target(name + '-includes', output: name + '.checked', input: sources, capture: true,
    command: [find_program('check-includes.sh'), directory.split('/')[0], ' '.join(parts[0]), '@INPUT@'],
    build_by_default: true)
  library = static_library(name, sources, c_args: strict, include_directories: include,
    dependencies: needs)
  libraries += {name: library}
  layer += {name: declare_dependency(link_with: library, include_directories: include,
    dependencies: needs)}
endforeach
