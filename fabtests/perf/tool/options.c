#include "tool/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/fail.h"
#include "common/number.h"

#define DEFAULT_PORT "7471"

static const char usage[] =
	"usage: tern-perf --server [ADDRESS]     on one host\n"
	"       tern-perf [OPTION]... HOST       on the other\n"
	"\n"
	"Client:\n"
	"  -p, --provider NAME   any libfabric provider (tern)\n"
	"  -t, --test LIST       latency, rate, bandwidth (all three)\n"
	"  -o, --op LIST         send, write, read (send)\n"
	"  -s, --size LIST       sizes such as 8,4K, or a doubling range such as 1:16M\n"
	"                        (8; for bandwidth 64K,1M)\n"
	"  -w, --window N        operations in flight (64)\n"
	"      --sliding         refill the window when half of it has finished\n"
	"  -T, --time SECONDS    length of each measurement (1)\n"
	"      --bulk SIZE       measure send latency beside messages of this size\n"
	"  -c, --check           verify every byte\n"
	"      --sleep           wait in the kernel instead of spinning\n"
	"  -j, --json            print one JSON object a line\n"
	"Server:\n"
	"  -1, --once            exit after one client\n"
	"Both:\n"
	"  -P, --port PORT       TCP port of the control connection (" DEFAULT_PORT ")\n"
	"  -d, --domain NAME     libfabric domain (that of the control connection)\n"
	"      --timeout SECONDS give up after this long without progress (10)\n"
	"  -h, --help, -V, --version\n";

enum {
	SERVER = 256,
	SLIDING,
	BULK,
	SLEEP,
	TIMEOUT
};

static const struct option long_options[] = {
	{ "server", no_argument, NULL, SERVER },
	{ "provider", required_argument, NULL, 'p' },
	{ "test", required_argument, NULL, 't' },
	{ "op", required_argument, NULL, 'o' },
	{ "size", required_argument, NULL, 's' },
	{ "window", required_argument, NULL, 'w' },
	{ "sliding", no_argument, NULL, SLIDING },
	{ "time", required_argument, NULL, 'T' },
	{ "bulk", required_argument, NULL, BULK },
	{ "check", no_argument, NULL, 'c' },
	{ "sleep", no_argument, NULL, SLEEP },
	{ "json", no_argument, NULL, 'j' },
	{ "once", no_argument, NULL, '1' },
	{ "port", required_argument, NULL, 'P' },
	{ "domain", required_argument, NULL, 'd' },
	{ "timeout", required_argument, NULL, TIMEOUT },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static void parse_names(char *list, const char *const names[], bool chosen[], size_t count,
			const char *complaint)
{
	const char *name;

	memset(chosen, 0, count * sizeof(*chosen));
	while ((name = strsep(&list, ","))) {
		size_t i = 0;

		while (i < count && strcmp(name, names[i]) != 0)
			i++;
		if (i == count)
			fail("%s, not \"%s\"", complaint, name);
		chosen[i] = true;
	}
}

static void parse_sizes(struct options *options, char *list)
{
	char *item;

	while ((item = strsep(&list, ","))) {
		size_t size = number_parse(strsep(&item, ":"), 1, TEST_SIZE_MAX, "--size");
		size_t last =
			item ? number_parse(item, size, TEST_SIZE_MAX, "a range's end") : size;

		for (; size <= last; size *= 2) {
			if (options->size_count == OPTIONS_SIZES_MAX)
				fail("--size takes at most %d sizes", OPTIONS_SIZES_MAX);
			options->sizes[options->size_count++] = size;
		}
	}
}

/* Returns false for an option that is not the client's own. */
static bool parse_client_option(struct options *options, int option)
{
	switch (option) {
	case 'p':
		options->fabric.provider = optarg;
		break;
	case 't':
		parse_names(optarg, test_kind_names, options->kinds, TEST_KINDS,
			    "--test takes latency, rate or bandwidth");
		break;
	case 'o':
		parse_names(optarg, test_op_names, options->ops, TEST_OPS,
			    "--op takes send, write or read");
		break;
	case 's':
		parse_sizes(options, optarg);
		break;
	case 'w':
		options->test.window = number_parse(optarg, 1, TEST_WINDOW_MAX, "--window");
		break;
	case SLIDING:
		options->test.sliding = true;
		break;
	case 'T':
		options->test.duration_ns = number_parse_seconds(optarg, "--time");
		break;
	case BULK:
		options->test.bulk_size = number_parse(optarg, 1, TEST_SIZE_MAX, "--bulk");
		break;
	case 'c':
		options->test.check = true;
		break;
	case SLEEP:
		options->fabric.sleep = true;
		break;
	case 'j':
		options->json = true;
		break;
	default:
		return false;
	}
	return true;
}

static void parse_other_option(struct options *options, int option)
{
	switch (option) {
	case SERVER:
		options->server = true;
		break;
	case '1':
		options->once = true;
		break;
	case 'P':
		number_parse(optarg, 1, UINT16_MAX, "--port");
		options->port = optarg;
		break;
	case 'd':
		options->fabric.domain = optarg;
		break;
	case TIMEOUT:
		options->timeout_ns = number_parse_seconds(optarg, "--timeout");
		break;
	case 'h':
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	case 'V':
		puts("tern-perf " TERN_VERSION);
		exit(EXIT_SUCCESS);
	default:
		fail("see --help");
	}
}

void options_parse(struct options *options, int argc, char **argv)
{
	bool client_option = false;
	int option;

	*options = (struct options){
		.port = DEFAULT_PORT,
		.timeout_ns = 10 * NS_PER_S,
		.fabric.provider = "tern",
		.kinds = { true, true, true },
		.ops[OP_SEND] = true,
		.test = { .window = 64, .duration_ns = NS_PER_S },
	};
	while ((option = getopt_long(argc, argv, "p:t:o:s:w:T:cj1P:d:hV", long_options, NULL)) >
	       0) {
		if (parse_client_option(options, option))
			client_option = true;
		else
			parse_other_option(options, option);
	}
	options->host = argv[optind];
	options->fabric.rma = options->ops[OP_WRITE] || options->ops[OP_READ];
	if (argc - optind > 1)
		fail("unexpected argument \"%s\"; see --help", argv[optind + 1]);
	if (options->server && client_option)
		fail("the client chooses the provider and the tests; give those options there");
	if (!options->server && (!options->host || options->once))
		fail("give the server's host name, or --server; see --help");
	if (options->test.bulk_size && (options->fabric.rma || !options->kinds[TEST_LATENCY]))
		fail("--bulk goes with the latency of sends only");
}
