/*
 * Fuzzes a connected endpoint whose peer may send anything. The input is a script that mixes the
 * application's calls with packets, most of them well-formed enough to pass the first checks. For
 * half of all inputs the connection is encrypted, and the packets are sealed as its peer's.
 */
#include "fuzz/fuzz.h"
#include "ops/group.h"
#include "sim/impostor.h"
#include "transport/active_conn.h"

#define BUFFERS 32
#define REGIONS 3
#define REGION_BYTES 20000
#define PAYLOAD_MAX 4096

struct application {
	struct sim_buffer buffers[BUFFERS]; /* each is the context of its operation */
	size_t buffer_count;
	struct sim_region regions[REGIONS];
	struct tern_group *group; /* with the peer, or NULL */
};

static struct application application;
static const uint8_t *script, *script_end;
static const uint8_t filler[PAYLOAD_MAX];

/* Reads past the script's end give zeroes. */
static uint64_t take(size_t size)
{
	return tern_get(&script, tern_min(size, script_end - script));
}

/* Common values take one byte of the script, and arbitrary ones take more. */
static uint64_t take_len(void)
{
	uint64_t first = take(1);

	if (first == 255)
		return take(8);
	return first < 192 ? first : (first - 191) * (first - 191) * 32;
}

static uint32_t take_id(void)
{
	uint32_t byte = take(1);

	return ((byte % 32 - 16) & ~TERN_ID_RETURNING) | (byte & 0x80 ? TERN_ID_RETURNING : 0);
}

static struct tern_header take_header(void)
{
	struct tern_header header = sim_impostor_header();
	const struct tern_active_conn *active = tern_conn_active(sim_impostor_conn());
	uint64_t choice = take(1);

	if (choice & 1)
		header.flags = take(2);
	if (choice & 2)
		header.seq += (int8_t)take(1);
	if (choice & 4)
		header.order += (int8_t)take(1);
	if (choice & 8)
		header.ack += (int8_t)take(1);
	if (choice & 16)
		header.seq += take(4);
	if (choice & 32)
		header.window_kib = take(2);
	if (choice & 64)
		header.stamp = take(4);
	if (choice & 128) {
		header.flags |= TERN_HDR_ECHO;
		header.echo = (active ? active->path.output.last_stamp : 0) - take_len();
		header.delay_us = take_len();
	}
	return header;
}

static void send_record(void)
{
	struct tern_header header = take_header();
	struct tern_record record = { .payload = filler };

	record.type = take(1);
	record.id = take_id();
	record.tag = record.status = record.form = take(1) % 8;
	record.data = tern_record_is_collective(record.type) ? take(2) : 0;
	record.len = record.credit[TERN_ENVELOPES] = take_len();
	record.eager_len = record.credit[TERN_BYTES] = take_len();
	record.payload_len = take_len() % PAYLOAD_MAX;
	record.datatype = take(1) % 20;
	record.op = take(1) % 20;
	record.range_count = take(1) % (TERN_RMA_IOV_LIMIT + 1);
	for (size_t i = 0; i < record.range_count; i++) {
		const struct tern_region *region = &application.regions[take(1) % REGIONS].base;

		record.ranges[i].key = region->key;
		record.ranges[i].addr = region->base + take_len();
		record.ranges[i].len = take_len();
	}
	sim_impostor_send_record(header, &record);
}

static void send_bulk(void)
{
	struct tern_header header = take_header();
	struct tern_bulk bulk = { .data = filler };

	bulk.id = take_id();
	bulk.offset = take_len();
	bulk.len = take_len() % PAYLOAD_MAX;
	bulk.withdrawn = take(1) == 1;
	sim_impostor_start_joining();
	sim_impostor_send_bulk(header, &bulk);
	for (uint64_t followers = take(1) % SIM_JOINED_MAX; followers; followers--) {
		header.seq++;
		if (take(1) == 1)
			header = take_header();
		bulk.offset = take(1) == 1 ? take_len() : bulk.offset + bulk.len;
		sim_impostor_send_bulk(header, &bulk);
	}
	sim_impostor_send_joined(take(1) == 1 ? take_len() : 0, 0);
}

/* An empty control body, and a list of rails that chance would hardly hit on. */
static size_t write_challenge(uint8_t *body)
{
	const struct tern_active_conn *active = tern_conn_active(sim_impostor_conn());
	const size_t control_len = TERN_CONTROL_SIZE - TERN_HEADER_SIZE;
	struct tern_challenge challenge = { .rail_count = take(1) % (TERN_RAILS_MAX + 1) };
	struct tern_addr names[TERN_RAILS_MAX];

	if (active && active->multipath.set)
		challenge.nonce = active->multipath.set->far[take(1) % TERN_RAILS_MAX].nonce;
	for (size_t i = 0; i < challenge.rail_count; i++) {
		names[i] = sim_address(sim_host(1), take(1), 0);
		challenge.rails[i].name =
			(struct tern_name){ names[i].bytes, SIM_NAME_LEN - (take(1) == 1) };
		challenge.rails[i].speed_mbps = take(2);
		challenge.rails[i].max_datagram = TERN_DATAGRAM_MIN + take(2);
	}
	return control_len + tern_wire_put_challenge(body + control_len, &challenge);
}

/* The body is the script's own bytes, and then zeroes. */
static void send_anything(void)
{
	struct tern_header header = take_header();
	uint8_t type = take(1) % (TERN_PKT_GONE + 1), body[PAYLOAD_MAX] = { 0 };
	size_t len = take(1);

	for (size_t i = 0; i < len; i++)
		body[i] = take(1);
	if (type >= TERN_PKT_CHALLENGE && !len)
		len = write_challenge(body);
	len += take(1) == 1 ? take(2) % (PAYLOAD_MAX - len) : 0;
	sim_impostor_send(type, &header, body, len);
}

static void on_entry(struct sim_process *process, const struct tern_completion *entry)
{
	struct sim_buffer *buffer = entry->context;

	if (!buffer)
		return;
	SIM_CHECK(buffer->block, "an operation ends twice");
	/* Untagged receives here are all multi-receive buffers. */
	if ((entry->flags & (FI_RECV | FI_MSG | FI_MULTI_RECV)) != (FI_RECV | FI_MSG))
		sim_buffer_release(buffer);
}

static int post_claim(struct tern_engine *engine, struct tern_request *request, bool peeks)
{
	request->context = NULL;
	request->flags |= FI_TAGGED | FI_CLAIM | (peeks ? FI_PEEK : 0);
	return tern_engine_recv(engine, request);
}

static int post(struct tern_engine *engine, struct tern_request *request, uint64_t kind)
{
	struct fi_rma_iov range = { .len = request->iov->iov_len };
	struct tern_atomic_request fetch = { TERN_ATOMIC_FETCH, FI_UINT8, FI_SUM,
					     .result = request->iov, .result_count = 1 };

	switch (kind) {
	case 0:
	case 1:
		request->flags |= kind ? FI_TAGGED : FI_MULTI_RECV;
		return tern_engine_recv(engine, request);
	case 2:
	case 3:
		return post_claim(engine, request, kind == 2);
	case 4:
		return tern_engine_send(engine, request);
	case 5:
	case 6:
		request->flags |= kind == 5 ? FI_READ : FI_WRITE;
		return tern_engine_rma(engine, request, &range, 1);
	default:
		return tern_engine_atomic(engine, request, &range, 1, &fetch);
	}
}

static bool on_joined(void *context, int err)
{
	return true;
}

/* Its tags are small, and so is the digest of a broadcast from rank 0. */
static int post_collective(struct tern_engine *engine, const struct tern_request *request)
{
	static const fi_addr_t members[] = { 1, 0 };
	struct tern_group_config config = { members, 2, 1, 0, on_joined, NULL };
	struct tern_collective_args args = { .kind = FI_BROADCAST,
					     .result = request->iov->iov_base,
					     .count = request->iov->iov_len };

	if (!application.group && tern_group_join(engine, &config, &application.group))
		return -FI_ENOMEM;
	return tern_group_post(application.group, &args, NULL, request->context, FI_COMPLETION);
}

static void call_engine(struct sim_process *process)
{
	if (process->life != SIM_RUNNING || application.buffer_count == BUFFERS)
		return;

	struct sim_buffer *buffer = &application.buffers[application.buffer_count++];
	uint64_t choice = take(1);
	struct tern_request request = {
		.iov = buffer->iov,
		.iov_count = 1,
		.addr = 1,
		.ignore = choice & 8 ? UINT64_MAX : 0,
		.context = buffer,
		.flags = FI_COMPLETION | (choice & 16 ? FI_FENCE : 0) |
			 (choice & 32 ? FI_MORE : 0) | (choice & 64 ? FI_MATCH_COMPLETE : 0),
	};

	sim_buffer_open(buffer, take_len() % 150000, 1, 0);
	if (choice >= 224 ? post_collective(process->engine, &request)
			  : post(process->engine, &request, choice % 8))
		sim_buffer_release(buffer);
	sim_process_poll(process);
}

static void release_buffers(void)
{
	for (size_t i = 0; i < application.buffer_count; i++)
		sim_buffer_release(&application.buffers[i]);
}

static void close_something(struct sim_process *process)
{
	uint64_t choice = take(1);

	if (choice < REGIONS && application.regions[choice].process) {
		sim_region_close(&application.regions[choice]);
	} else if (choice == REGIONS && process->life == SIM_RUNNING) {
		sim_process_close(process);
		release_buffers();
	} else if (choice == REGIONS + 1 && process->life == SIM_RUNNING && application.group) {
		tern_group_close(application.group);
		application.group = NULL;
		sim_process_poll(process);
	} else if (choice >= 128 && process->life == SIM_RUNNING) {
		tern_engine_cancel(process->engine, &application.buffers[choice % BUFFERS]);
		sim_process_poll(process);
	}
}

static void take_step(struct sim_process *process)
{
	switch (take(1) % 8) {
	case 0:
	case 1:
		send_record();
		break;
	case 2:
		send_bulk();
		break;
	case 3:
		send_anything();
		break;
	case 4:
	case 5:
		call_engine(process);
		break;
	case 6:
		sim_run_for(TERN_US << take(1) % 21);
		break;
	default:
		close_something(process);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint64_t access[REGIONS] = { FI_REMOTE_READ | FI_REMOTE_WRITE, FI_REMOTE_WRITE,
						  FI_REMOTE_READ };

	script = data;
	script_end = data + size;
	application = (struct application){ 0 };
	sim_impostor_open_with(size % 2 * 2, size & 2);

	struct sim_process *process = sim_at(0);
	struct sim_region *read_only = &application.regions[REGIONS - 1];

	process->on_entry = on_entry;
	for (size_t i = 0; i < REGIONS; i++)
		sim_region_open(&application.regions[i], sim_host(0), REGION_BYTES, access[i]);
	while (script < script_end && sim_impostor_conn())
		take_step(process);
	SIM_CHECK(!read_only->process || sim_buffer_untouched(&read_only->buffer, 0, REGION_BYTES),
		  "a region that is only for reading was written");
	if (process->engine)
		sim_process_crash(process);
	release_buffers();
	sim_close();
	return 0;
}
