/*
 * workload.h's stream to one peer, over TLS 1.3 and TCP with OpenSSL, in place of libfabric. The
 * "provider" is the follower's IPv4 address. It has as many buffers, and uses tern's cipher.
 */
#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

#include "bench/job.h"
#include "bench/workload.h"
#include "common/fail.h"
#include "tool/tcp.h"

/* A system call for each record would be slower than OpenSSL need be. */
#define BUFFER_BYTES (256L << 10)

static SSL *tls;
static char *buffers;
static size_t buffer_count, next_buffer;

static void check(bool succeeded, const char *what)
{
	if (!succeeded)
		fail("TLS: %s: %s", what, ERR_error_string(ERR_get_error(), NULL));
}

/* The leader checks no certificate, but a server must have one. */
static void add_certificate(SSL_CTX *context)
{
	EVP_PKEY *key = EVP_EC_gen("P-256");
	X509 *certificate = X509_new();

	check(key && certificate && X509_set_pubkey(certificate, key) &&
		      X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
		      X509_gmtime_adj(X509_getm_notAfter(certificate), 0) &&
		      X509_sign(certificate, key, EVP_sha256()) &&
		      SSL_CTX_use_certificate(context, certificate) &&
		      SSL_CTX_use_PrivateKey(context, key),
	      "making a certificate");
}

static int connect_socket(bool leader, const char *host, struct control *control)
{
	struct sockaddr_storage address;
	int listener;

	if (leader)
		return tcp_connect(host, control_expect(control, "port"), JOB_PATIENCE_NS);
	listener = tcp_listen(host, "0");
	tcp_local_address(listener, &address);
	control_send(control, "port %u", ntohs(((struct sockaddr_in *)&address)->sin_port));
	return tcp_accept(listener);
}

void workload_open(struct workload *load, const char *provider, struct control *control)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());
	BIO *out = BIO_new(BIO_f_buffer());
	int fd;

	if (load->kind != WORKLOAD_STREAM || load->peers != 1)
		fail("TLS runs only a stream to one peer");
	check(context && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
		      SSL_CTX_set_ciphersuites(context, "TLS_AES_256_GCM_SHA384"),
	      "choosing the cipher");
	SSL_CTX_set_read_ahead(context, true);
	SSL_CTX_set_default_read_buffer_len(context, BUFFER_BYTES);
	if (!load->leader)
		add_certificate(context);
	fd = connect_socket(load->leader, provider, control);
	tls = SSL_new(context);
	check(tls && out && BIO_set_write_buffer_size(out, BUFFER_BYTES), "making a connection");
	SSL_set_bio(tls, BIO_new_socket(fd, BIO_NOCLOSE),
		    BIO_push(out, BIO_new_socket(fd, BIO_NOCLOSE)));
	check((load->leader ? SSL_connect(tls) : SSL_accept(tls)) == 1, "the handshake");

	buffer_count = load->leader ? load->window + 1 : 2 * load->window;
	buffers = must_alloc(buffer_count, load->size);
	memset(buffers, 1, buffer_count * load->size);
}

static void move(bool sending, char *bytes, size_t len)
{
	for (size_t done; len; bytes += done, len -= done)
		check(sending ? SSL_write_ex(tls, bytes, len, &done)
			      : SSL_read_ex(tls, bytes, len, &done),
		      "moving data");
}

void workload_step(struct workload *load)
{
	char answer = 0;

	for (size_t i = 0; i < load->window; i++)
		move(load->leader, buffers + next_buffer++ % buffer_count * load->size, load->size);
	if (!load->leader)
		move(true, &answer, 1);
	check(BIO_flush(SSL_get_wbio(tls)) == 1, "flushing");
	if (load->leader)
		move(false, &answer, 1);
}

/* A step's calls block, so it leaves nothing to finish or to poll for. */
void workload_finish_sends(struct workload *load)
{
}

void workload_poll(struct workload *load)
{
}

double workload_figure(const struct workload *load, uint64_t steps, uint64_t elapsed_ns)
{
	return (double)(steps * load->window * load->size) * 1000 / (double)elapsed_ns;
}
