/* tern-perf: latency, message rate and bandwidth of any libfabric provider. See tern-perf(1). */
#include "tool/session.h"

int main(int argc, char **argv)
{
	static struct options options;

	options_parse(&options, argc, argv);
	return options.server ? server_main(&options) : client_main(&options);
}
