-- A Wireshark dissector for tern's wire version 1, as docs/protocol.md describes it.
--
--     tshark -X lua_script:tern.lua -r capture.pcapng -Y tern
--
-- or copy it to ~/.local/lib/wireshark/plugins. It recognises tern on any UDP port. If another
-- protocol claims the port, use "Decode As", or -d udp.port==PORT,tern.

local tern = Proto("tern", "tern reliable datagrams")

local VERSION, PREFIX_SIZE, NAME_SIZE, MAC_SIZE = 1, 12, 32, 32
local PUBLIC_KEY_SIZE, COUNTER_SIZE, SEAL_TAG_SIZE, ENCRYPTS = 32, 8, 16, 32
local REQUEST, REFUSE, FIRST_WITH_HEADER, LAST_WITH_HEADER, SEALED = 1, 2, 6, 15, 0x80
local PADDING, KIND, TAGGED, HAS_DATA, ON_MATCH, WITHDRAWN = 0, 0x0f, 0x10, 0x20, 0x40, 0x80
local RETURNING = 0x80000000
local AF_INET, AF_INET6 = 2, 10

local packet_names = {
	"REQUEST", "REFUSE", "RESPONSE", "CONFIRM", "RESET", "DATA", "PIECE", "ACK", "GOODBYE",
	"GOODBYE_ACK", "RETIRE", "RETIRE_YES", "RETIRE_NO", "CHALLENGE", "ANSWER", "QUERY", "GONE",
}
for plain = FIRST_WITH_HEADER, LAST_WITH_HEADER do
	packet_names[SEALED + plain] = "SEALED_" .. packet_names[plain]
end
local frame_names = {
	"BULK", "SHORT", "LONG", "GRANT", "CREDIT", "RETURN", "WRITE", "READ", "ATOMIC", "REPLY",
	"COLLECTIVE_SHORT", "COLLECTIVE_LONG",
	[15] = "LOCAL",
}
local flag_names = { "RECORDS", "MORE", "ACK_NOW", "RESEND", "PROBE", "ECHO", "GAPS", "STALLED",
	"UNMARKED" }

local function from_zero(names)
	local numbered = {}
	for index, name in ipairs(names) do
		numbered[index - 1] = name
	end
	return numbered
end

-- Fields, by their filter name less "tern.". Each integer knows its size on the wire.

local fields, sizes = {}, {}

local function integer(name, label, size, display, names, mask)
	local define = ProtoField["uint" .. (size == 6 and 64 or 8 * size)]
	fields[name] = define("tern." .. name, label, display or base.DEC, names, mask)
	sizes[name] = size
end

local function flag(name, label, bits, mask)
	fields[name] = ProtoField.bool("tern." .. name, label, bits, nil, mask)
end

integer("version", "Version", 1)
integer("type", "Type", 1, base.DEC, packet_names)
integer("length", "Length", 2)
integer("id", "Connection", 8, base.HEX)

integer("hello.id", "Sender's id", 8, base.HEX)
integer("incarnation", "Incarnation", 8, base.HEX)
integer("age", "Age (ns)", 8)
integer("features", "Features", 4, base.HEX)
flag("features.keyed", "Has a job key", 32, 1)
flag("features.match_grant", "Grants on a match when asked", 32, 2)
flag("features.local", "Has a local channel", 32, 4)
flag("features.collectives", "Knows collectives", 32, 8)
flag("features.paths", "Knows paths", 32, 16)
flag("features.encrypts", "Offers encryption", 32, ENCRYPTS)
integer("features.port", "Source port number", 4, base.DEC, nil, 0x0f00)
integer("features.rail", "Rail", 4, base.DEC, nil, 0x7000)
integer("max_datagram", "Largest datagram", 2)
integer("reason", "Reason", 1, base.DEC, { "wrong version", "wrong key" })
integer("name.length", "Name length", 1)
fields.name = ProtoField.string("tern.name", "Name")
fields.mac = ProtoField.bytes("tern.mac", "MAC")
integer("ciphers", "Ciphers", 1, base.HEX)
flag("ciphers.aes", "AES-256-GCM", 8, 2)
flag("ciphers.chacha", "ChaCha20-Poly1305", 8, 4)
fields.public_key = ProtoField.bytes("tern.public_key", "Public key")
fields.addressee = ProtoField.bytes("tern.addressee", "Addressee")
fields.ciphertext = ProtoField.bytes("tern.ciphertext", "Ciphertext")
integer("counter", "Counter", 8)
fields.seal = ProtoField.bytes("tern.seal", "Authentication tag")
integer("query.port", "Source port number", 1)

integer("flags", "Flags", 2, base.HEX)
local header_flags = {}
for index, name in ipairs(flag_names) do
	header_flags[index] = "flags." .. name:lower()
	flag(header_flags[index], name, 16, bit.lshift(1, index - 1))
end
integer("path.port", "Source port number", 2, base.DEC, nil, 0x1e00)
integer("path.rail", "Rail", 2, base.DEC, nil, 0xe000)
table.insert(header_flags, "path.port")
table.insert(header_flags, "path.rail")
integer("order", "Order", 2)
integer("seq", "Sequence number", 4)
integer("ack", "Ack", 4)
integer("stamp", "Stamp (64 ns)", 4)
integer("echo", "Echoed stamp", 4)
integer("delay", "Delay in the host (us)", 2)
integer("window", "Window (KiB)", 2)

integer("marked", "Packets with ECN marks", 2)
integer("needless_resends", "Needless resends", 2)
integer("needless_probes", "Needless probes", 2)
integer("probed_size", "Probed size", 2)
integer("sack.count", "Selective ranges", 1)
integer("sack.start", "Start, from the ack", 2)
integer("sack.end", "End, from the ack", 2)

integer("nonce", "Nonce", 8, base.HEX)
integer("rail.count", "Rails", 1)
integer("rail.speed", "Speed (Mbit/s)", 4)

integer("piece.body_length", "Body length", 2)
integer("piece.index", "Piece", 2)

fields.frame = ProtoField.none("tern.frame", "Frame")
integer("frame.kind", "Kind", 1, base.DEC, frame_names, KIND)
flag("frame.tagged", "Tagged", 8, TAGGED)
flag("frame.has_data", "Has CQ data", 8, HAS_DATA)
flag("frame.on_match", "Grant on a match", 8, ON_MATCH)
flag("frame.posted", "The receive was posted first", 8, ON_MATCH)
flag("frame.withdrawn", "Withdrawn", 8, WITHDRAWN)
integer("frame.length", "Length", 2)
integer("tag", "Tag", 8, base.HEX)
integer("cq_data", "CQ data", 8, base.HEX)
integer("transfer", "Transfer", 4, base.DEC, nil, RETURNING - 1)
flag("returning", "Flows back to the initiator", 32, RETURNING)
integer("offset", "Offset", 6)
integer("message_length", "Message length", 6)
integer("eager_length", "Eager length", 4)
integer("wanted", "Length wanted", 6)
integer("credit.envelopes", "Envelopes", 4)
integer("credit.bytes", "Bytes", 4)
integer("range.count", "Ranges", 1)
integer("range.key", "Key", 8, base.HEX)
integer("range.address", "Address", 8, base.HEX)
integer("range.length", "Range length", 6)
integer("atomic.form", "Form", 1, base.DEC, from_zero { "plain", "fetch", "compare" })
integer("atomic.datatype", "Datatype", 1, base.DEC, from_zero {
	"INT8", "UINT8", "INT16", "UINT16", "INT32", "UINT32", "INT64", "UINT64", "FLOAT", "DOUBLE",
	"FLOAT_COMPLEX", "DOUBLE_COMPLEX", "LONG_DOUBLE", "LONG_DOUBLE_COMPLEX", "INT128", "UINT128",
})
integer("atomic.op", "Operation", 1, base.DEC, from_zero {
	"MIN", "MAX", "SUM", "PROD", "LOR", "LAND", "BOR", "BAND", "LXOR", "BXOR", "READ", "WRITE",
	"CSWAP", "CSWAP_NE", "CSWAP_LE", "CSWAP_LT", "CSWAP_GE", "CSWAP_GT", "MSWAP",
})
integer("status", "Status", 1, base.DEC, from_zero {
	"done", "streaming", "bad key", "bad range", "bad access", "no such atomic", "closed",
})
fields.payload = ProtoField.bytes("tern.payload", "Payload")
fields.padding = ProtoField.bytes("tern.padding", "Padding")

tern.fields = fields

local malformed = ProtoExpert.new("tern.malformed", "Malformed tern packet",
	expert.group.MALFORMED, expert.severity.ERROR)
tern.experts = { malformed }

-- A reader takes fields from a stretch of the datagram and adds them to a tree. It throws BROKEN
-- at the stretch's end, and CUT where the capture ends before that.

local BROKEN, CUT = {}, {}
local Reader = {}
Reader.__index = Reader

local function reader(tvb, tree, at, limit)
	return setmetatable({ tvb = tvb, tree = tree, at = at, limit = limit }, Reader)
end

function Reader:peek(size)
	if self.at + size > self.limit then
		error(BROKEN)
	elseif self.at + size > self.tvb:len() then
		error(CUT)
	end
	return self.tvb(self.at, size)
end

function Reader:take(size)
	local range = self:peek(size)
	self.at = self.at + size
	return range
end

-- Adds an integer, and beneath it the flags named. Returns its value, if that fits 32 bits.
function Reader:integer(name, flags)
	local range = self:take(sizes[name])
	local item = self.tree:add_le(fields[name], range)
	for _, flag_name in ipairs(flags or {}) do
		item:add_le(fields[flag_name], range)
	end
	return sizes[name] <= 4 and range:le_uint() or nil
end

function Reader:integers(...)
	for _, name in ipairs { ... } do
		self:integer(name)
	end
end

function Reader:rest(name)
	local captured = math.min(self.limit, self.tvb:len()) - self.at
	if captured > 0 then
		self.tree:add(fields[name], self.tvb(self.at, captured))
	end
	self.at = self.limit
end

-- Hands the next bytes, of which some are captured, to a reader of their own under a new item.
function Reader:section(size, field)
	if self.at + size > self.limit then
		error(BROKEN)
	end
	local range = self.tvb(self.at, math.min(size, self.tvb:len() - self.at))
	self.at = self.at + size
	return reader(self.tvb, self.tree:add(field, range), self.at - size, self.at)
end

-- Frames

local function read_ranges(r)
	for _ = 1, r:integer("range.count") do
		r:integers("range.key", "range.address", "range.length")
	end
end

local function read_credit(r)
	r:integers("credit.envelopes", "credit.bytes")
end

local function read_access(r)
	r:integer("transfer")
	read_ranges(r)
end

local frame_readers = {
	BULK = function(r)
		r:integer("transfer", { "returning" })
		r:integer("offset")
	end,
	SHORT = function() end,
	LONG = function(r) r:integers("transfer", "message_length", "eager_length") end,
	GRANT = function(r) r:integers("transfer", "wanted") end,
	CREDIT = read_credit,
	RETURN = read_credit,
	WRITE = read_access,
	READ = read_access,
	ATOMIC = function(r)
		r:integers("transfer", "atomic.form", "atomic.datatype", "atomic.op")
		read_ranges(r)
	end,
	REPLY = function(r) r:integers("transfer", "status") end,
	LOCAL = function() end,
}
frame_readers.COLLECTIVE_SHORT = frame_readers.SHORT
frame_readers.COLLECTIVE_LONG = frame_readers.LONG

local function read_frame(packet, summary)
	local head = packet:peek(3)
	local frame_type = head(0, 1):uint()
	local name = frame_names[bit.band(frame_type, KIND)] or error(BROKEN)
	local r = packet:section(3 + head(1, 2):le_uint(), fields.frame)

	r.tree:set_text(name)
	summary:add(name)
	r:integer("frame.kind", { "frame.tagged", "frame.has_data",
		name == "GRANT" and "frame.posted" or "frame.on_match", "frame.withdrawn" })
	r:integer("frame.length")
	if bit.band(frame_type, TAGGED) ~= 0 then
		r:integer("tag")
	end
	if bit.band(frame_type, HAS_DATA) ~= 0 then
		r:integer("cq_data")
	end
	frame_readers[name](r)
	r:rest("payload")
end

-- Packets

-- On IP links a name is a Linux socket address.
local function name_text(name)
	local family = name:len() >= 4 and name(0, 2):le_uint()
	if family == AF_INET and name:len() >= 8 then
		return tostring(name(4, 4):ipv4()) .. ":" .. name(2, 2):uint()
	elseif family == AF_INET6 and name:len() >= 24 then
		return "[" .. tostring(name(8, 16):ipv6()) .. "]:" .. name(2, 2):uint()
	end
	return name:bytes():tohex()
end

-- Returns its length.
local function read_name(r)
	local length = r:integer("name.length")
	if length > NAME_SIZE then
		error(BROKEN)
	elseif length > 0 then
		local name = r:take(length)
		r.tree:add(fields.name, name, name_text(name))
	end
	return length
end

local function read_mac(r)
	r.tree:add(fields.mac, r:take(MAC_SIZE))
end

local function read_padded_name(r)
	local length = read_name(r)
	r.at = r.at + NAME_SIZE - length
end

local function read_hello(r)
	r:integers("hello.id", "incarnation", "age")
	local features = r:integer("features", { "features.keyed", "features.match_grant",
		"features.local", "features.collectives", "features.paths", "features.encrypts",
		"features.port", "features.rail" })
	r:integer("max_datagram")
	read_padded_name(r)
	read_mac(r)
	if bit.band(features, ENCRYPTS) ~= 0 then
		r:integer("ciphers", { "ciphers.aes", "ciphers.chacha" })
		r.tree:add(fields.public_key, r:take(PUBLIC_KEY_SIZE))
		r.tree:add(fields.addressee, r:take(NAME_SIZE))
		read_mac(r)
	end
end

local function read_sealed(r)
	local trailer_at = r.limit - COUNTER_SIZE - SEAL_TAG_SIZE
	if trailer_at <= r.at then
		error(BROKEN)
	end
	reader(r.tvb, r.tree, r.at, trailer_at):rest("ciphertext")
	r.at = trailer_at
	r:integer("counter")
	r.tree:add(fields.seal, r:take(SEAL_TAG_SIZE))
end

local function read_header(r, summary)
	r:integer("flags", header_flags)
	r:integer("order")
	summary:add_once(string.format("seq=%.0f ack=%.0f", r:integer("seq"), r:integer("ack")))
	r:integers("stamp", "echo", "delay", "window")
end

local function read_control(r, summary)
	read_header(r, summary)
	r:integers("marked", "needless_resends", "needless_probes", "probed_size")
	for _ = 1, r:integer("sack.count") do
		r:integers("sack.start", "sack.end")
	end
	read_name(r)
end

local function read_challenge(r, summary)
	read_control(r, summary)
	r:integer("nonce")
	for _ = 1, r:integer("rail.count") do
		r:integers("rail.speed", "max_datagram")
		read_name(r)
	end
end

-- All that are missing here are control packets.
local packet_readers = {
	REQUEST = read_hello,
	RESPONSE = read_hello,
	REFUSE = function(r) r:integer("reason") end,
	CONFIRM = read_mac,
	CHALLENGE = read_challenge,
	ANSWER = read_challenge,
	RESET = function(r)
		r:integers("incarnation", "age")
		read_name(r)
	end,
	QUERY = function(r)
		r:integers("nonce", "query.port")
		read_name(r)
	end,
	GONE = function(r)
		r:integers("incarnation", "age")
		read_padded_name(r)
		read_mac(r)
	end,
	DATA = function(r, summary)
		read_header(r, summary)
		while r.at < r.limit and r:peek(1):uint() ~= PADDING do
			read_frame(r, summary)
		end
	end,
	PIECE = function(r, summary)
		read_header(r, summary)
		r:integers("piece.body_length", "piece.index")
		r:rest("payload")
	end,
}

local function read_packet(datagram, summary)
	local length = datagram:peek(4)(2, 2):le_uint()
	local r = datagram:section(length, tern)
	local version, packet_type = r:integer("version"), r:integer("type")
	local name = packet_names[packet_type] or error(BROKEN)

	r.tree:append_text(", " .. name)
	summary:add(name)
	r:integers("length", "id")
	-- Of another version, only the prefix and a refusal's reason are known.
	if version ~= VERSION and packet_type ~= REFUSE then
		summary:add_once("version=" .. version)
		return r:rest("payload")
	end
	local read_body = packet_type > SEALED and read_sealed or packet_readers[name] or read_control
	read_body(r, summary)
	r:rest("padding")
end

-- The Info column: each kind of packet and frame once, with its count.

local Summary = {}
Summary.__index = Summary

function Summary:add(name)
	if not self.counts[name] then
		self.names[#self.names + 1] = name
	end
	self.counts[name] = (self.counts[name] or 0) + 1
end

function Summary:add_once(detail)
	self.detail = self.detail or detail
end

function Summary:text()
	local words = {}
	for index, name in ipairs(self.names) do
		words[index] = self.counts[name] > 1 and name .. " x" .. self.counts[name] or name
	end
	words[#words + 1] = self.detail
	return table.concat(words, " ")
end

-- A capture on a host sees a whole GSO or GRO batch as one datagram of several packets.
function tern.dissector(tvb, pinfo, tree)
	local datagram = reader(tvb, tree, 0, tvb:reported_len())
	local summary = setmetatable({ names = {}, counts = {} }, Summary)
	local whole, problem = pcall(function()
		repeat
			read_packet(datagram, summary)
		until datagram.at == datagram.limit
	end)

	if problem == BROKEN then
		tree:add(tern, tvb()):add_proto_expert_info(malformed)
		summary:add("[malformed]")
	elseif not whole and problem ~= CUT then
		error(problem)
	end
	pinfo.cols.protocol = "tern"
	pinfo.cols.info = summary:text()
	return tvb:len()
end

-- Whether known prefixes follow each other to the datagram's very end, or the capture's.
local function looks_like_tern(tvb)
	local at = 0
	while at + 4 <= tvb:len() do
		local version, packet_type = tvb(at, 1):uint(), tvb(at + 1, 1):uint()
		local length = tvb(at + 2, 2):le_uint()
		local lasting = packet_type == REQUEST or packet_type == REFUSE
		if not packet_names[packet_type] or length < PREFIX_SIZE or
			not (version == VERSION or lasting) then
			return false
		end
		at = at + length
	end
	return at > 0 and (at == tvb:reported_len() or
		at < tvb:reported_len() and tvb:len() < tvb:reported_len())
end

tern:register_heuristic("udp", function(tvb, pinfo, tree)
	if not looks_like_tern(tvb) then
		return false
	end
	tern.dissector(tvb, pinfo, tree)
	return true
end)
DissectorTable.get("udp.port"):add_for_decode_as(tern)
