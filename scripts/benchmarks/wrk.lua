-- For wrk: cycles through keys, sends only in its own turns, and ends with a line of JSON.

local ffi = require("ffi")
ffi.cdef("int clock_gettime(int clock, long *time);")
local MONOTONIC, time = 1, ffi.new("long[2]")

-- What is sent as a turn ends is answered within this many ms, before the next server's turn.
local GAP = 1
local HEAD = "GET / HTTP/1.1\r\nHost: localhost\r\nX-Key: "

-- The times are in ms. There is a turn every period, from `first` until `last`.
local keys, at, step, first, last, turn, period

function init(args)
    for index, text in ipairs(args) do
        args[index] = tonumber(text)
    end
    keys, at, step, first, last, turn, period = unpack(args)
end

function delay()
    ffi.C.clock_gettime(MONOTONIC, time)
    local now = tonumber(time[0]) * 1e3 + tonumber(time[1]) / 1e6
    local into = (now - first) % period
    if now < first then
        return math.ceil(first - now)
    elseif into < turn - GAP and now < last then
        return 0
    elseif now - into + period < last then
        return math.ceil(period - into)
    end
    return 1e9
end

function request()
    at = at + step
    -- A prime stride keeps neighbours in the stream from being neighbours in a table.
    return string.format("%s%08d\r\n\r\n", HEAD, at * 7919 % keys)
end

function done(summary, latency)
    local errors, counts = {}, {}
    for kind, count in pairs(summary.errors) do
        if count > 0 then
            table.insert(errors, kind .. " " .. count)
        end
    end
    for index = 1, #latency do
        counts[index] = string.format("[%d,%d]", latency(index))
    end
    print(string.format('{"requests":%d,"errors":"%s","latencies":[%s]}',
        summary.requests, table.concat(errors, ", "), table.concat(counts, ",")))
end
