-- Sends ready-made HTTP requests in turn. Arguments: a pause in milliseconds, then one file per request.
local requests, turn = {}, 0

function init(args)
  local pause = tonumber(args[1])
  if pause == 0 then
    delay = nil
  else
    delay = function() return pause end
  end
  for i = 2, #args do
    local file = assert(io.open(args[i], "rb"))
    requests[#requests + 1] = file:read("*a")
    file:close()
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local e = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "errors": %d, "p50_ms": %f, "p99_ms": %f}',
    summary.requests, summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
