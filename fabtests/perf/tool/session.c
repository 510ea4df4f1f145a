#include "tool/session.h"

#include <unistd.h>

#include "common/fail.h"
#include "tool/tcp.h"

void session_open(struct session *session, struct fabric_config config)
{
	struct sockaddr_storage local;

	fail_after(3 * session->control.timeout_ns);
	tcp_local_address(session->control.fd, &local);
	config.prefer = (const struct sockaddr *)&local;
	fabric_open(&session->fabric, &config, session->control.timeout_ns);
	session->peer = fabric_meet(&session->fabric, &session->control);
}

void session_close(struct session *session)
{
	fail_set_hook(NULL, NULL);
	fail_after(3 * session->control.timeout_ns);
	fabric_close(&session->fabric);
	close(session->control.fd);
}
