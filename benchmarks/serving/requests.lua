-- Sends ready-made HTTP requests in turn. Arguments: a pause in milliseconds, then one file per request.
-- Twelve @ signs in a request become a running number.
local requests, counters, sent = {}, {}, 0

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
    counters[#requests] = requests[#requests]:find(("@"):rep(12), 1, true)
    file:close()
  end
end

function request()
  local turn = sent % #requests + 1
  local text, at = requests[turn], counters[turn]
  sent = sent + 1
  return at and text:sub(1, at - 1) .. string.format("%012d", sent) .. text:sub(at + 12) or text
end

function done(summary, latency)
  local e = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "errors": %d, "p50_ms": %f, "p99_ms": %f}',
    summary.requests, summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
