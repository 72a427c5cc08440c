project('tpoold', 'c',
  version: '2.0.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
prefix = get_option('prefix')
bindir = prefix / get_option('bindir')
datadir = prefix / get_option('datadir')
helperdir = prefix / get_option('libexecdir') / 'tpoold'

# The programs find their helpers relative to themselves, so an installed tree can be moved.
relative = ['realpath', '--canonicalize-missing', '--no-symlinks', '--relative-to']
helpers_from_bindir = run_command(relative, bindir, helperdir, check: true).stdout().strip()
bindir_from_helpers = run_command(relative, helperdir, bindir, check: true).stdout().strip()

add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DVERSION="@0@"'.format(meson.project_version()),
  '-DHELPERS_FROM_BINDIR="@0@"'.format(helpers_from_bindir),
  '-DBINDIR_FROM_HELPERS="@0@"'.format(bindir_from_helpers),
  language: 'c',
)
strict = cc.get_supported_arguments(
  '-Wconversion', '-Wshadow', '-Wformat=2', '-Wundef', '-Wvla', '-Wwrite-strings',
  '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wimplicit-fallthrough',
)

jansson = dependency('jansson', version: '>= 2.13')
libevent = dependency('libevent_core', version: '>= 2.1')
sqlite = dependency('sqlite3', version: '>= 3.37')
inih = dependency('inih') # 53 works, but does not tell pkg-config its version
libsystemd = dependency('libsystemd')
libbsd_headers = dependency('libbsd').partial_dependency(compile_args: true)
smartcols = dependency('smartcols')
ncurses = dependency('ncursesw')
threads = dependency('threads')
libcsv = cc.find_library('csv', has_headers: 'csv.h')
libm = cc.find_library('m')
librt = cc.find_library('rt')
libresolv = cc.find_library('resolv')

subdir('src')

# Built here, side by side, so that they find each other without being installed.
tpoold = executable('tpoold', 'src/daemon/main.c', c_args: strict, dependencies: layer['daemon'],
  install: true)
# A forked child would otherwise look up each function anew.
runner = executable('tpoold-runner', 'src/runner/main.c', c_args: strict, link_args: '-Wl,-z,now',
  dependencies: layer['runner'], install: true, install_dir: helperdir)
# Loading these two would be a seventh of a `tpool submit`.
small_libraries = not get_option('static_client_libraries') ? [] : [
  dependency('jansson', static: true, required: false),
  cc.find_library('resolv', static: true, required: false),
]
tpool = executable('tpool', 'src/cli/main.c', 'src/cli/delegate.c', c_args: strict,
  dependencies: [small_libraries, layer['cli']], install: true)
view = executable('tpool-view', 'src/cli/main.c', c_args: strict, 
  link_whole: [libraries['view'], libraries['batch']], dependencies: [layer['view'], layer['batch']],
  install: true, install_dir: helperdir)
slurm = executable('tpool-slurm', 'src/slurm/main.c', 'src/cli/delegate.c', c_args: strict,
  dependencies: layer['slurm'], install: true, install_dir: helperdir)
slurm_commands = ['sacct', 'sacctmgr', 'salloc', 'sbatch', 'scancel', 'scontrol', 'sinfo', 'squeue', 'srun', 'sshare']
custom_target('slurm-bin', output: 'slurm-bin', build_by_default: true, command: ['sh', '-c',
  'mkdir -p slurm-bin && for name; do ln -sf ../tpool-slurm slurm-bin/$name; done', 'sh', slurm_commands])
foreach name : slurm_commands
  install_symlink(name, pointing_to: '../tpool-slurm', install_dir: helperdir / 'slurm-bin')
endforeach

install_data('conf/tpoold.conf', 'CHANGELOG.md', install_dir: datadir / 'doc/tpoold')
install_subdir('examples', install_dir: datadir / 'doc/tpoold')
install_data('completion/tpool.bash', rename: 'tpool',
  install_dir: datadir / 'bash-completion/completions')
install_data('completion/tpool.zsh', rename: '_tpool', install_dir: get_option('zsh_completion_dir'))
install_data('completion/tpool.fish', install_dir: datadir / 'fish/vendor_completions.d')

subdir('man')
subdir('systemd')
if get_option('tests')
  subdir('tests')
endif
