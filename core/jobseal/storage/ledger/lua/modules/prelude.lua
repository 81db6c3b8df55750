-- The start of every script. Scripts and modules may use `A`, `now`, `number` and `items` without declaring them.

local A = {}
for i = 1, #ARGV, 2 do A[ARGV[i]] = ARGV[i + 1] end

-- Redis's clock, in milliseconds.
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- A counter that is absent, or was damaged by hand, reads as 0, so that no script stops halfway.
local function number(value)
  return tonumber(value) or 0
end

-- Iterates over a list that is separated by commas.
local function items(text)
  return string.gmatch(text or '', '[^,]+')
end

-- `K.NAME(part)` becomes a call of this.
local function key_of(stem, part)
  return stem .. part
end

-- Redis keeps nothing of a script between calls, so each call pays again for every function that it defines.
-- A module's functions and tables are therefore built only when the call first uses them. The assembler gives each a
-- number, and defines `_build_part`.
local _build_part
local _parts = setmetatable({}, {
  __index = function(built, part)
    local value = _build_part(part)
    built[part] = value
    return value
  end,
})
