include = include_directories('.')

# Each layer: the layers that it may include, the libraries that it needs, and its files.
layers = {
  'base': [[], [jansson, libresolv],
    ['buffer', 'journal', 'json', 'log', 'order', 'output', 'paths', 'state', 'text', 'units', 'util']],
  'loop': [['base'], [libevent, libbsd_headers, threads], ['alarm', 'loop', 'thread']],
  'pool': [['base'], [libbsd_headers], ['policy', 'pool', 'queue']],
  'config': [['base', 'pool'], [inih, libm], ['config', 'file', 'keys', 'resolve', 'values']],
  'store': [['base', 'loop'], [sqlite],
    ['changes', 'db', 'files', 'launch', 'parts', 'records', 'rows', 'schema', 'search', 'spec',
     'store', 'writer']],
  'worker': [['base', 'loop', 'config', 'store'], [],
    ['cgroup', 'compose', 'link', 'orphans', 'shift', 'worker']],
  'jobs': [['base', 'loop', 'pool', 'config', 'store', 'worker'], [],
    ['admit', 'control', 'crew', 'due', 'edit', 'hand', 'life', 'load', 'needs', 'purge', 'recover',
     'refusal', 'retry', 'stats', 'table']],
  'server': [['base', 'store', 'jobs'], [],
    ['claim', 'connection', 'events', 'fetch', 'fields', 'follow', 'op_act', 'op_admin', 'op_job',
     'op_list', 'op_metrics', 'op_status', 'op_submit', 'op_wait', 'ops', 'params', 'request',
     'selection', 'server']],
  'daemon': [['base', 'config', 'worker', 'jobs', 'server'], [libsystemd],
    ['daemon', 'notify', 'socket']],
  'runner': [['base'], [],
    ['answer', 'call', 'capture', 'command', 'family', 'handler', 'runner', 'spawn']],
  'tune': [['base', 'pool'], [libm], ['advice', 'history', 'replay']],
  'cli': [['base'], [libbsd_headers],
    ['admin', 'batch', 'client', 'command', 'complete', 'edit', 'events', 'flags', 'items', 'job',
     'log', 'map', 'record', 'run', 'select', 'show', 'spool', 'submit', 'tally', 'template',
     'values', 'views']],
  'view': [['base', 'cli', 'tune'], [smartcols, ncurses],
    ['list', 'status', 'table', 'top', 'tune', 'tune_report']],
}

check_includes = find_program('check-includes.sh')
libraries = {}
layer = {}
foreach name, parts : layers
  needs = parts[1]
  foreach lower : parts[0]
    needs += layer[lower]
  endforeach
  sources = []
  foreach file : parts[2]
    sources += files(name / file + '.c')
  endforeach
  checked = custom_target(name + '-includes', output: name + '.checked', input: sources, capture: true,
    command: [check_includes, meson.current_source_dir(), name, parts[0]], build_by_default: true)
  library = static_library(name, sources, c_args: strict, include_directories: include,
    dependencies: needs)
  libraries += {name: library}
  layer += {name: declare_dependency(link_with: library, include_directories: include,
    dependencies: needs)}
endforeach
