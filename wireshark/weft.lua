-- A Wireshark dissector for the Weft protocol, version 1 (doc/protocol.md).
-- Copy it into the personal Lua plugins folder, or run: tshark -X lua_script:weft.lua
-- It uses only what Lua 5.2 to 5.4 share, and `bit`, which Wireshark supplies with each. 32-bit
-- numbers are formatted with %.0f, as %d is narrower in some builds of 5.2.

local weft = Proto("weft", "Weft")

local VERSION = 1
local HEADER_BYTES, RECEIVER_OFFSET, CRC_BYTES, TAG_BYTES = 20, 4, 4, 16
local ACK_BYTES, RANGE_BYTES, STEP_MAX = 24, 4, 0xffff
local HELLO_BYTES, SENDER_BYTES, COOKIE_BYTES = 44, 8, 16
local NOISE_FIRST_BYTES, NOISE_SECOND_BYTES, NOISE_KEY_BYTES = 48, 92, 32
local MESSAGES_MAX, STRIDE_MIN, PART_BYTES, PACKET_BYTES_MAX = 512, 1024, 1152, 16384
local WRAP = 0x100000000

local WHOLE, FIRST, MORE, PART, STATUS, RESET = 1, 2, 3, 4, 8, 9
local CHALLENGE, RESPONSE = 10, 11
local CONNECT, COOKIE, ACCEPT, REFUSE, UNKNOWN = 16, 17, 18, 19, 20

local TYPES = {
    [WHOLE] = "WHOLE", [FIRST] = "FIRST", [MORE] = "MORE", [PART] = "PART",
    [STATUS] = "STATUS", [RESET] = "RESET", [CHALLENGE] = "CHALLENGE", [RESPONSE] = "RESPONSE",
    [CONNECT] = "CONNECT", [COOKIE] = "COOKIE", [ACCEPT] = "ACCEPT", [REFUSE] = "REFUSE",
    [UNKNOWN] = "UNKNOWN",
}

local REASONS = {
    "The application's", "The endpoint was freed while open", "Silence for the timeout",
    "A protocol violation", "Out of memory", "A queued message is over the agreed limit",
    "Nothing listens on the port", "The endpoint limit is reached", "Another version",
    "A required feature is missing", "A hello field is out of range",
    "A long message has stalled", "The address is not allowed", "The key is wrong",
    "The listener needs a key", "The listener has no key",
}

local CONTENTS = { [0] = "Messages", "A file's bytes", "Lines", "Datagrams", "Packets" }
local PRIORITIES = { [0] = "low", "high" }
local BAD, GOOD, UNVERIFIED = 0, 1, 2
local VERDICTS = { [BAD] = "Bad", [GOOD] = "Good", [UNVERIFIED] = "Unverified" }

local FLAG_HIGH, FLAG_ACK, FLAGS_KNOWN = 0x01, { [0] = 0x02, 0x04 }, 0x1f
local FEATURE_KEY, TAG_PIPELINE = 0x01, 0x8000

-- Fields ---------------------------------------------------------------------------------------

local fields = {} -- by filter name, without "weft."

local function define(kind, name, label, ...)
    fields[name] = ProtoField[kind]("weft." .. name, label, ...)
end

-- Each bit is { mask, name, label }.
local function define_bits(prefix, width, bits)
    for _, each in ipairs(bits) do
        define("bool", prefix .. "." .. each[2], each[3], width, nil, each[1])
    end
    return bits
end

-- Fields that follow each other, each as { bytes, name, label, base }.
local function define_run(prefix, run)
    for _, each in ipairs(run) do
        define("uint" .. 8 * each[1], prefix .. "." .. each[2], each[3], each[4] or base.DEC)
    end
    return run
end

define("uint8", "type", "Type", base.DEC, TYPES)
define("uint8", "flags", "Flags", base.HEX)
local FLAG_BITS = define_bits("flags", 8, {
    { 0x01, "high", "HIGH" }, { 0x02, "ack_low", "Low acknowledgement" },
    { 0x04, "ack_high", "High acknowledgement" }, { 0x08, "starved", "STARVED" },
    { 0x10, "ask", "ASK" },
})
define("uint16", "detail", "Detail")
define("uint16", "count", "Message count")
define("uint16", "version", "Version")
define("uint16", "closing", "Closing", base.HEX)
local CLOSING_BITS = define_bits("closing", 16, {
    { 0x01, "end", "END" }, { 0x02, "end_seen", "END_SEEN" },
    { 0x04, "confirm", "CONFIRM" }, { 0x08, "confirm_seen", "CONFIRM_SEEN" },
})
define("uint32", "index", "Index")
define("uint32", "token", "Token", base.HEX)
define("uint32", "number", "Packet number")
define("uint32", "sequence", "Sequence")
define("uint32", "segment", "Segment number")
define("uint32", "probe_length", "Length of the size probe that arrived")
define("uint16", "nonce.high", "Nonce, high bits", base.HEX)
define("uint32", "nonce.low", "Nonce, low bits", base.HEX)
define("uint32", "reason", "Reason", base.DEC, REASONS)
define("string", "reason_text", "Reason text", base.UNICODE)

define("none", "ack", "Acknowledgement")
define("uint8", "ack.priority", "Flow", base.DEC, PRIORITIES)
local ACK_RUN = define_run("ack", {
    { 4, "next", "Next segment" }, { 4, "credit_limit", "Credit limit" },
    { 4, "consumed", "Consumed" }, { 4, "echo", "Echo" }, { 2, "delay_us", "Delay (us)" },
    { 2, "wait_us", "Wait (us)" }, { 1, "congested", "Congested" }, { 1, "beat", "Beat" },
    { 1, "duplicates", "Duplicates" },
})
define("uint8", "ack.range_count", "Range count", base.DEC, nil, 0x7f)
define("bool", "ack.skips", "Lower ranges are left out", 8, nil, 0x80)
define("none", "ack.range", "Range")
local RANGE_RUN = define_run("ack.range", { { 2, "start", "Start" }, { 2, "end", "End" } })
define("uint32", "ack.range.first", "First segment")
define("uint32", "ack.range.last", "Last segment")
define("uint32", "ack.range.bridge", "Bridge at offset")

define("none", "message", "Message")
define("uint32", "message.length", "Message length")
define("bytes", "message.data", "Data")
define("uint16", "part.segment_length", "Segment's length")
define("uint8", "part.type", "Segment's type", base.DEC, TYPES)
define("uint8", "part.index", "Part index")
define("bytes", "part.data", "Data")
define("bytes", "padding", "Padding")

define("none", "hello", "Hello")
local SENDER_RUN = define_run("hello", {
    { 4, "index", "Index" }, { 4, "token", "Token", base.HEX },
})
local FEATURE_BITS = {
    { FEATURE_KEY, "key", "Keys" }, { 0x02, "wide", "Wide window" },
    { 0x04, "migration", "Migration" }, { 0x08, "lossless", "Lossless" },
}
for _, name in ipairs({ "offered", "required" }) do
    define("uint32", "hello." .. name, "Features " .. name, base.HEX)
    define_bits("hello." .. name, 32, FEATURE_BITS)
end
local LIMITS_RUN = define_run("hello", {
    { 4, "channel", "Channel" }, { 4, "message_limit", "Message limit (bytes)" },
    { 4, "timeout_ms", "Timeout (ms)" }, { 4, "credit", "Initial credit (bytes)" },
    { 4, "packet_size", "Packet size (bytes)" },
})
define("uint64", "hello.tag", "Tag", base.HEX)
define("uint16", "hello.tag.content", "Content", base.DEC, CONTENTS, 0xff)
local TAG_BITS = define_bits("hello.tag", 16, {
    { 0x0100, "lossy", "Drop notices may come" }, { 0x0200, "receipts", "Wants receipts" },
    { 0x0400, "resumed", "Earlier messages were consumed" },
    { 0x0800, "high", "Uses the high flow" },
    { 0x1000, "cut_off", "Follows a connection that was cut off" },
    { TAG_PIPELINE, "pipeline", "Set by a pipeline" },
})
define("uint32", "hello.tag.link_type", "Link type")
define("bytes", "cookie", "Cookie")
define("none", "noise", "Noise handshake")
define("bytes", "noise.ephemeral", "Ephemeral key")
define("bytes", "noise.payload", "Sealed hello")
define("bytes", "noise.tag", "Tag")
define("bytes", "extra", "Ignored bytes")

define("none", "sealed", "Sealed with AES-256-GCM")
define("bytes", "sealed.data", "Encrypted acknowledgements and body")
define("bytes", "sealed.tag", "Tag")
define("uint32", "checksum", "CRC32C", base.HEX)
define("uint8", "checksum.status", "Checksum status", base.DEC, VERDICTS)
weft.fields = fields

local function define_expert(name, text, group, severity)
    return ProtoExpert.new("weft." .. name, text, expert.group[group], expert.severity[severity])
end

local experts = {
    malformed = define_expert("malformed", "Malformed Weft packet", "MALFORMED", "ERROR"),
    bad_checksum = define_expert("checksum.bad", "Bad checksum", "CHECKSUM", "ERROR"),
    failure = define_expert("failure", "The connection is reset or refused", "SEQUENCE", "WARN"),
}
weft.experts = experts

weft.prefs.assume_sealed = Pref.bool("Take packets that fail the CRC as sealed", false,
    "For connections with a key whose handshake is not in the capture")

-- The checksum ---------------------------------------------------------------------------------

local band, bxor, rshift = bit.band, bit.bxor, bit.rshift
local crc_table = {}

for byte = 0, 255 do
    local crc = byte
    for _ = 1, 8 do
        crc = bxor(rshift(crc, 1), band(crc, 1) * 0x82f63b78)
    end
    crc_table[byte] = crc
end

-- What the register holds after any bytes that are followed by their own CRC.
local CRC_RESIDUE = bit.tobit(0xb798b438)

-- The length of the shortest start of `tvb` that is a packet with the right CRC, or nil.
local function checked_length(tvb)
    local bytes, crc = tvb:raw(0, math.min(tvb:len(), PACKET_BYTES_MAX)), -1
    for i = 1, #bytes do
        crc = bxor(rshift(crc, 8), crc_table[band(bxor(crc, bytes:byte(i)), 0xff)])
        if crc == CRC_RESIDUE and i >= HEADER_BYTES + CRC_BYTES then
            return i
        end
    end
end

-- Connections ----------------------------------------------------------------------------------

-- Nothing in a sealed packet says that it is one, so the handshake must tell. By the receiver's
-- index and token: whether the connection has a key.
local keyed = {}
-- By the receiver's address and port: true once a keyed handshake was seen there. The listener's
-- hello is sealed, so its index and token are not known.
local keyed_paths = {}

function weft.init()
    keyed, keyed_paths = {}, {}
end

local function path_of(pinfo)
    return ("%s %d %s %d"):format(tostring(pinfo.src), pinfo.src_port, tostring(pinfo.dst),
        pinfo.dst_port)
end

local function receiver_of(tvb)
    return tvb:raw(RECEIVER_OFFSET, SENDER_BYTES)
end

local function has_key(tvb, pinfo)
    local known = keyed[receiver_of(tvb)]
    if known ~= nil then
        return known
    end
    return keyed_paths[path_of(pinfo)] or weft.prefs.assume_sealed
end

-- Reading --------------------------------------------------------------------------------------

-- Walks a packet up to its trailer. A fault throws the reader itself, which dissect() catches.
local Reader = {}
Reader.__index = Reader

function Reader:fail(fault)
    self.fault = fault
    error(self)
end

function Reader:left()
    return self.limit - self.offset
end

-- The next bytes, which stay to be taken.
function Reader:peek(bytes, what)
    if bytes > self:left() then
        self:fail(what .. " runs past the end of the packet")
    elseif self.offset + bytes > self.tvb:len() then
        self:fail(nil) -- only the capture is short
    end
    return self.tvb(self.offset, bytes)
end

function Reader:take(bytes, what)
    local range = self:peek(bytes, what)
    self.offset = self.offset + bytes
    return range
end

-- Returns the value and the item.
function Reader:number(tree, name, bytes)
    local range = self:take(bytes, name)
    return range:le_uint(), tree:add_le(fields[name], range)
end

function Reader:bytes(tree, name, count)
    if count > 0 then
        tree:add(fields[name], self:take(count, name))
    end
end

function Reader:run(tree, prefix, run)
    local values = {}
    for _, each in ipairs(run) do
        values[each[2]] = self:number(tree, prefix .. "." .. each[2], each[1])
    end
    return values
end

-- Adds to the Info column.
function Reader:say(format, ...)
    self.info[#self.info + 1] = format:format(...)
end

-- Returns the labels of the bits that are set.
local function add_bits(tree, prefix, range, bits)
    local labels = {}
    for _, each in ipairs(bits) do
        tree:add_le(fields[prefix .. "." .. each[2]], range)
        if band(range:le_uint(), each[1]) ~= 0 then
            labels[#labels + 1] = each[3]
        end
    end
    return labels
end

function Reader:bits(tree, name, bytes, bits)
    local range = self:take(bytes, name)
    local item = tree:add_le(fields[name], range)
    local labels = add_bits(item, name, range, bits)
    if #labels > 0 then
        item:append_text(" (" .. table.concat(labels, ", ") .. ")")
    end
    return range:le_uint(), labels
end

-- The header and acknowledgements --------------------------------------------------------------

local function read_detail(reader, tree, kind)
    if kind == STATUS or kind == RESET then
        local bits, labels = reader:bits(tree, "closing", 2, CLOSING_BITS)
        for _, label in ipairs(labels) do
            reader:say("%s", label)
        end
        return bits
    elseif kind == CHALLENGE or kind == RESPONSE then
        return (reader:number(tree, "nonce.high", 2))
    end
    local is_handshake = kind >= CONNECT and kind <= REFUSE
    local name = kind == WHOLE and "count" or is_handshake and "version" or "detail"
    return (reader:number(tree, name, 2))
end

local function read_sequence(reader, tree, kind)
    if kind == RESET or kind == REFUSE then
        local reason, item = reader:number(tree, "reason", 4)
        local text = REASONS[reason] or ("Reason %.0f"):format(reason)
        item:add_proto_expert_info(experts.failure, TYPES[kind] .. ": " .. text)
        reader:say("(%s)", text)
    elseif kind == CHALLENGE or kind == RESPONSE then
        reader:number(tree, "nonce.low", 4)
    elseif kind >= WHOLE and kind <= PART then
        reader:say("seg=%.0f", (reader:number(tree, "segment", 4)))
    else
        reader:number(tree, kind == STATUS and "probe_length" or "sequence", 4)
    end
end

local function read_header(reader, tree)
    local header = { kind = reader:number(tree, "type", 1) }

    reader:say("%s", TYPES[header.kind] or ("Type %d"):format(header.kind))
    header.flags = reader:bits(tree, "flags", 1, FLAG_BITS)
    for _, flag in ipairs(FLAG_BITS) do
        if band(header.flags, flag[1]) ~= 0 and not flag[2]:find("^ack") then
            reader:say("%s", flag[3])
        end
    end
    header.detail = read_detail(reader, tree, header.kind)
    reader:number(tree, "index", 4)
    reader:number(tree, "token", 4)
    reader:number(tree, "number", 4)
    read_sequence(reader, tree, header.kind)
    if not TYPES[header.kind] then
        reader:fail("an unknown type")
    elseif band(header.flags, header.kind < CONNECT and FLAGS_KNOWN or 0) ~= header.flags then
        reader:fail("an unknown flag")
    end
    return header
end

-- The wire has each offset's low 16 bits. A step of STEP_MAX and then one of 0 make a bridge, which
-- only carries the offset on. So a range can start in one entry and end in a later one.
local function read_ranges(reader, tree, next_segment, count)
    local offset, step, bounds = 0, 0, {}
    for _ = 1, count do
        local bytes = reader:peek(RANGE_BYTES, "a range")
        local item = tree:add(fields["ack.range"], bytes)
        local range = reader:run(item, "ack.range", RANGE_RUN)
        for _, low_bits in ipairs({ range.start, range["end"] }) do
            local may_bridge = step == STEP_MAX
            step = (low_bits - offset) % (STEP_MAX + 1)
            offset = offset + step
            if step > 0 then
                bounds[#bounds + 1] = { offset = offset, item = item }
            elseif may_bridge then
                bounds[#bounds] = nil
                item:add(fields["ack.range.bridge"], bytes, offset):set_generated()
            else
                reader:fail("ranges must rise, and not touch")
            end
        end
    end
    if count > 0 and #bounds == 0 then
        reader:fail("bridges without a range")
    end
    for i = 1, #bounds - 1, 2 do
        local item = bounds[i].item
        local first = (next_segment + bounds[i].offset) % WRAP
        local last = (next_segment + bounds[i + 1].offset - 1) % WRAP
        item:add(fields["ack.range.first"], first):set_generated()
        item:add(fields["ack.range.last"], last):set_generated()
        item:append_text((": segments %.0f to %.0f"):format(first, last))
    end
end

local function read_ack(reader, tree, priority)
    local whole = reader:peek(ACK_BYTES, "an acknowledgement")
    local item = tree:add(fields.ack, whole)
    item:add(fields["ack.priority"], whole:range(0, 0), priority):set_generated()

    local ack = reader:run(item, "ack", ACK_RUN)
    local last = reader:take(1, "the range count")
    local count = band(last:uint(), 0x7f)
    item:add(fields["ack.range_count"], last)
    item:add(fields["ack.skips"], last)
    item:append_text((" of the %s flow: next %.0f"):format(PRIORITIES[priority], ack.next))
    reader:say("%s_ack=%.0f%s", PRIORITIES[priority], ack.next,
        count > 0 and (" ranges=%d"):format(count) or "")
    read_ranges(reader, item, ack.next, count)
    item:set_len(ACK_BYTES + count * RANGE_BYTES)
end

-- Bodies ---------------------------------------------------------------------------------------

local function read_tag(reader, tree)
    local range = reader:take(8, "the tag")
    local item, low = tree:add_le(fields["hello.tag"], range), range:range(0, 2)
    if band(low:le_uint(), TAG_PIPELINE) ~= 0 then
        item:add_le(fields["hello.tag.content"], low)
        add_bits(item, "hello.tag", low, TAG_BITS)
        item:add_le(fields["hello.tag.link_type"], range:range(4, 4))
    end
end

local function read_hello(reader, tree)
    local whole = reader:peek(HELLO_BYTES, "the hello")
    local item = tree:add(fields.hello, whole)

    reader:run(item, "hello", SENDER_RUN)
    local wants_key = band(reader:bits(item, "hello.offered", 4, FEATURE_BITS), FEATURE_KEY) ~= 0
    reader:bits(item, "hello.required", 4, FEATURE_BITS)
    reader:run(item, "hello", LIMITS_RUN)
    read_tag(reader, item)
    if reader.intact then
        keyed[whole:raw(0, SENDER_BYTES)] = wants_key
    end
    return wants_key
end

local function read_noise(reader, tree, bytes)
    local item = tree:add(fields.noise, reader:peek(bytes, "the Noise message"))
    reader:bytes(item, "noise.ephemeral", NOISE_KEY_BYTES)
    reader:bytes(item, "noise.payload", bytes - NOISE_KEY_BYTES - TAG_BYTES)
    reader:bytes(item, "noise.tag", TAG_BYTES)
    reader:say("with a key")
end

local bodies = {}

bodies[WHOLE] = function(reader, tree, header)
    if header.detail < 1 or header.detail > MESSAGES_MAX then
        reader:fail("the message count is not from 1 to 512")
    end
    reader:say("messages=%d", header.detail)
    for _ = 1, header.detail do
        local item = tree:add(fields.message, reader:peek(2, "a message"))
        local length = reader:number(item, "message.length", 2)
        item:append_text((" of %d bytes"):format(length))
        reader:bytes(item, "message.data", length)
        item:set_len(2 + length)
    end
    if reader:left() > 0 then
        reader:fail("bytes follow the last message")
    end
end

bodies[FIRST] = function(reader, tree)
    local stride = reader:left()
    local length = reader:number(tree, "message.length", 4)
    reader:say("length=%.0f", length)
    if stride < STRIDE_MIN or length <= reader:left() then
        reader:fail("a first piece has 1,024 bytes or more, and is not the whole message")
    end
    reader:bytes(tree, "message.data", reader:left())
end

bodies[MORE] = function(reader, tree)
    reader:bytes(tree, "message.data", math.max(reader:left(), 1))
end

bodies[PART] = function(reader, tree)
    local length = reader:number(tree, "part.segment_length", 2)
    local kind = reader:number(tree, "part.type", 1)
    local index = reader:number(tree, "part.index", 1)
    local expected = math.min(PART_BYTES, length - index * PART_BYTES)
    if kind < WHOLE or kind > MORE or expected <= 0 or reader:left() ~= expected then
        reader:fail("the part does not fit its segment")
    end
    reader:say("%d/%d of %s", index + 1, math.ceil(length / PART_BYTES), TYPES[kind])
    reader:bytes(tree, "part.data", expected)
end

bodies[STATUS] = function(reader, tree)
    if reader:left() > 0 then
        reader:say("size probe")
    end
    reader:bytes(tree, "padding", reader:left())
end

bodies[RESET] = function(reader, tree)
    if reader:left() > 0 then
        tree:add_packet_field(fields.reason_text, reader:take(reader:left(), "the text"), ENC_UTF_8)
    end
end

bodies[CONNECT] = function(reader, tree, header, pinfo)
    if header.detail ~= VERSION then
        reader:run(tree, "hello", SENDER_RUN)
        return
    end

    local wants_key = read_hello(reader, tree)
    local has_cookie = reader:peek(COOKIE_BYTES, "the cookie"):raw():find("[^\0]")
    reader:bytes(tree, "cookie", COOKIE_BYTES)
    reader:say(has_cookie and "with a cookie" or "without a cookie")
    if wants_key and has_cookie then
        read_noise(reader, tree, NOISE_FIRST_BYTES)
    end
    if wants_key and reader.intact then
        keyed_paths[path_of(pinfo)] = true
    end
end

bodies[COOKIE] = function(reader, tree)
    reader:bytes(tree, "cookie", COOKIE_BYTES)
end

bodies[ACCEPT] = function(reader, tree)
    local wants_key = keyed[receiver_of(reader.tvb)]
    if wants_key or (wants_key == nil and reader:left() == NOISE_SECOND_BYTES) then
        read_noise(reader, tree, NOISE_SECOND_BYTES)
    else
        read_hello(reader, tree)
    end
end

-- Packets --------------------------------------------------------------------------------------

local function read_sealed(reader, tree)
    local item = tree:add(fields.sealed, reader.tvb(HEADER_BYTES))
    reader:say("sealed")
    reader.limit = reader.tvb:reported_len()
    reader:bytes(item, "sealed.data", reader:left() - TAG_BYTES)
    reader:bytes(item, "sealed.tag", TAG_BYTES)
end

local function read_packet(reader, tree, pinfo)
    local header = read_header(reader, tree)
    if reader.sealed then
        -- The connection is then recognised on any other path that it moves to.
        local receiver = receiver_of(reader.tvb)
        keyed[receiver] = keyed[receiver] or keyed_paths[path_of(pinfo)]
        return read_sealed(reader, tree)
    elseif reader.intact and header.kind < CONNECT then
        keyed[receiver_of(reader.tvb)] = false
    end
    for priority = 0, 1 do
        if band(header.flags, FLAG_ACK[priority]) ~= 0 then
            read_ack(reader, tree, priority)
        end
    end
    if bodies[header.kind] then
        bodies[header.kind](reader, tree, header, pinfo)
    end
    reader:bytes(tree, "extra", reader:left())
end

local function add_checksum(reader, tree)
    local tvb = reader.tvb
    if tvb:len() < tvb:reported_len() then
        tree:add(fields["checksum.status"], UNVERIFIED):set_generated()
        return
    end

    local range = tvb(tvb:len() - CRC_BYTES)
    local item = tree:add_le(fields.checksum, range)
    tree:add(fields["checksum.status"], range, reader.intact and GOOD or BAD):set_generated()
    if not reader.intact then
        item:add_proto_expert_info(experts.bad_checksum, keyed[receiver_of(tvb)] == nil and
            "Bad checksum, or sealed with the handshake unseen: see Weft's preferences" or
            "Bad checksum")
        reader:say("[bad checksum]")
    end
end

local function may_be_sealed(tvb, pinfo)
    return tvb:len() >= HEADER_BYTES and tvb:reported_len() >= HEADER_BYTES + TAG_BYTES and
        tvb(0, 1):uint() < CONNECT and has_key(tvb, pinfo)
end

-- Returns its summary.
local function dissect_packet(tvb, pinfo, root, intact)
    local tree = root:add(weft, tvb())
    local has_trailer = tvb:reported_len() >= HEADER_BYTES + CRC_BYTES
    local reader = setmetatable({
        tvb = tvb, offset = 0, limit = tvb:reported_len() - CRC_BYTES, info = {},
        intact = intact, sealed = not intact and may_be_sealed(tvb, pinfo),
    }, Reader)

    local finished, thrown = pcall(read_packet, reader, tree, pinfo)
    if not finished and thrown ~= reader then
        error(thrown, 0)
    elseif reader.fault then
        tree:add_proto_expert_info(experts.malformed, "Malformed: " .. reader.fault)
        reader:say("[malformed]")
    elseif not finished then
        reader:say("[cut short by the capture]")
    end
    if has_trailer and not reader.sealed then
        add_checksum(reader, tree)
    end

    local summary = table.concat(reader.info, " ")
    tree:append_text(", " .. summary)
    return summary
end

-- Where the next header for the same receiver starts, or nil.
local function sealed_length(tvb)
    local earliest = HEADER_BYTES + TAG_BYTES + RECEIVER_OFFSET + 1
    local found = tvb:raw(0, tvb:len()):find(receiver_of(tvb), earliest, true)
    return found and found - 1 - RECEIVER_OFFSET
end

-- On a host with segmentation offload, and on loopback, a capture shows a batch of packets as one
-- datagram. All but the last have the same length. `checked` is checked_length()'s result.
local function dissect_datagram(tvb, pinfo, root, checked)
    local length = tvb:len()
    local stride = checked or (may_be_sealed(tvb, pinfo) and sealed_length(tvb)) or length
    local summary

    if stride == length or length < tvb:reported_len() then
        local packet = checked and tvb(0, checked):tvb() or tvb
        summary = dissect_packet(packet, pinfo, root, checked ~= nil)
    else
        for offset = 0, length - 1, stride do
            local packet = tvb(offset, math.min(stride, length - offset)):tvb()
            local own = dissect_packet(packet, pinfo, root, checked_length(packet) == packet:len())
            summary = summary or ("%s, and %d more"):format(own, math.ceil(length / stride) - 1)
        end
    end
    pinfo.cols.protocol = "Weft"
    pinfo.cols.info = ("%d → %d %s"):format(pinfo.src_port, pinfo.dst_port, summary)
end

function weft.dissector(tvb, pinfo, root)
    if tvb:len() > 0 then
        dissect_datagram(tvb, pinfo, root, checked_length(tvb))
    end
    return tvb:len()
end

-- Weft has no port of its own. A packet of a known type with the right CRC claims its conversation,
-- and so does a sealed one of a connection that has moved there.
weft:register_heuristic("udp", function(tvb, pinfo, root)
    local checked = tvb:len() > 0 and TYPES[tvb(0, 1):uint()] and checked_length(tvb)
    if not checked and not (tvb:len() >= HEADER_BYTES and keyed[receiver_of(tvb)]) then
        return false
    end
    pinfo.conversation = weft
    dissect_datagram(tvb, pinfo, root, checked or nil)
    return true
end)

DissectorTable.get("udp.port"):add_for_decode_as(weft)
