std = 'lua51'  -- the version that Redis embeds
max_line_length = 130
include_files = {'core/**/*.lua'}

-- What Redis provides, and the parts of the standard library that it lacks or that a script must not use.
read_globals = {'redis', 'cjson'}
not_globals = {'load', 'loadfile', 'loadstring', 'dofile', 'module', 'package', 'print', 'io', 'os', 'debug'}

local provided = {
  -- By `lua/modules/prelude.lua`.
  'now', 'number', 'items',
  -- By the assembler: the keys, and the constants from `base/limits.py` and `model/`. Add a constant when a script first uses it.
  'K', 'FORMAT', 'STATES', 'LATENCY_BUCKETS',
  'CANCEL_SECONDS', 'CHILDREN', 'CRASHES', 'DAY', 'EVENTS_PER_JOB', 'GENERATIONS_OF_JOBS', 'JOURNAL_ENTRIES',
  'MESSAGES', 'NOTES_PER_JOB', 'REFUSALS_A_MINUTE', 'REJECTIONS',
  'RELATIVES', 'REPLACEMENTS', 'RESUMES', 'RETRIES', 'SCHEDULES', 'SIGNALS', 'SKILLS',
  'REPEATABLE_ACTIONS', 'UNREPEATABLE_ACTIONS', 'GENERATION_ACTIONS', 'FIRST_PHASE', 'NEXT_PHASE', 'EFFECTS_OF_PROGRESS',
  'INTERRUPTING_OUTCOMES', 'EFFECTS_IF_INTERRUPTED', 'CERTAINTY',
}
for _, name in ipairs(provided) do read_globals[#read_globals + 1] = name end

-- A script may fill in its own arguments.
read_globals.A = {read_only = false, other_fields = true}

-- The prelude's locals are used by the text that follows it.
files['**/prelude.lua'] = {
  read_globals = {'ARGV'},
  ignore = {'2../A', '2../now', '2../number', '2../items', '2../key_of', '2../_build_part', '2../_parts'},
}
