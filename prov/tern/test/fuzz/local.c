/* Traffic through the local channel's rings, while a peer scribbles on them. */
#include "fuzz/fuzz.h"
#include "local/script.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	script_run(data, size, true, &(struct script_result){ 0 });
	return 0;
}
