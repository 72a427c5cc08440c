executable('echo-handler', '../examples/handler.c', c_args: strict, dependencies: jansson)
if get_option('b_sanitize') == 'none'
  shared_library('faults', 'faults.c', dependencies: cc.find_library('dl'),
    override_options: ['b_coverage=false'])
endif
shared_library('old-kernel', 'old_kernel.c', override_options: ['b_coverage=false', 'b_sanitize=none'])
shared_library('slow-sync', 'bench/slow_sync.c')
executable('load', 'bench/load.c', dependencies: layer['base'])

executable('replay', 'bench/replay.c', include_directories: 'simulation', dependencies: layer['sched'])
executable('month', 'bench/month.c', 'unit/machine.c', include_directories: 'unit', dependencies: layer['sched'])

# The check of a start's cost counts the calls of one function.
simulation = executable('simulation', files('simulation/cost.c', 'simulation/main.c',
    'simulation/rules.c', 'simulation/world.c'), dependencies: layer['sched'], link_args: '-Wl,--wrap=load_fits')
test('simulation', simulation, args: ['1', get_option('b_sanitize') == 'none' ? '200' : '10'], timeout: 300)

test('no-circles', find_program('no-circles.sh'), args: libraries['base'].full_path())

check = dependency('check')
foreach name : ['adaptive', 'base', 'cli', 'config', 'devices', 'gpu', 'jobs', 'pool', 'runner', 'sched', 'slurm', 'store', 'tune', 'wire']
  sources = ['unit' / name / name + '.c'] + (name == 'cli' ? ['../src/cli/delegate.c'] : [])
  sources += {'jobs': ['unit/rig.c'], 'pool': ['unit/machine.c'], 'sched': ['unit/machine.c']}.get(name, [])
  test(name, executable('test-' + name, sources, include_directories: 'unit',
    c_args: '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
    dependencies: [layer[{'adaptive': 'pool', 'cli': 'batch', 'devices': 'sched', 'pool': 'sched'}.get(name, name)], layer['wire'], check]), timeout: 300)
endforeach

fuzzers = {'answer': 'runner', 'config': 'config', 'csv': 'batch', 'journal': 'worker', 'moment': 'base',
   'request': 'server', 'slurm': 'slurm', 'template': 'batch'}
foreach name, home : fuzzers
  sources = ['fuzz' / name + '.c'] + (get_option('fuzz') ? [] : ['fuzz/replay.c'])
  sources += {'request': ['unit/rig.c'], 'slurm': ['../src/cli/delegate.c'], 'template': ['../src/cli/delegate.c']}.get(name, [])
  test('corpus-' + name, executable('fuzz-' + name, sources, dependencies: [layer[home], layer['store']],
    link_args: get_option('fuzz') ? ['-fsanitize=fuzzer'] : []),
    args: meson.current_source_dir() / 'fuzz/corpus' / name)
endforeach

executable('gearman', 'bench/gearman.c',
  dependencies: dependency('gearmand', required: false, disabler: true))
