-- For wrk: sends the NUL-separated requests of a file in order, until they or the time run out.
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *); void _exit(int);")
local clock, requests, statuses, sent, start, seconds = ffi.new("long[2]"), {}, {}, -1
local function now() ffi.C.clock_gettime(1, clock); return tonumber(clock[0]) + tonumber(clock[1]) / 1e9 end
function init(args)
  for request in io.open(args[1]):read("*a"):gmatch("%Z+") do requests[#requests + 1] = request end
  seconds = tonumber(args[2])
end
function request()  -- wrk calls this once, before it starts, without sending the result
  sent = sent + 1
  if sent == 1 then start = now() end
  if sent > #requests or (start and now() - start > seconds) then
    print("elapsed " .. now() - start)
    for status, count in pairs(statuses) do print("status " .. status .. " " .. count) end
    io.flush(); ffi.C._exit(0)
  end
  return requests[math.max(sent, 1)]
end
function response(status) statuses[status] = (statuses[status] or 0) + 1 end
