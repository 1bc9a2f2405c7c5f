#include "transport/wire/session.h"

#define PROLOGUE_LABEL "Weft"

struct prologue {
	uint8_t bytes[sizeof(PROLOGUE_LABEL) - 1 + sizeof(uint16_t) + WIRE_HELLO_BYTES];
};

/*
 * The prologue binds the version and the connector's hello. The listener's hello is the answer's
 * payload.
 */
static struct prologue
prologue_of(const uint8_t *hello)
{
	struct prologue prologue;
	uint8_t *at = mempcpy(prologue.bytes, PROLOGUE_LABEL, strlen(PROLOGUE_LABEL));

	store16(at, WIRE_VERSION);
	memcpy(at + sizeof(uint16_t), hello, WIRE_HELLO_BYTES);
	return prologue;
}

struct session *
session_create(struct transport *transport, const struct keyring *keyring)
{
	struct session *session = pool_allocate(&transport->pool, sizeof(*session));

	if (session)
		*session =
			(struct session){ .keyring = keyring, .replay.highest = WIRE_ORIGIN - 1 };
	return session;
}

void
session_restart(struct session *session)
{
	const struct keyring *keyring = session->keyring;

	aead_forget(&session->sending);
	aead_forget(&session->receiving);
	explicit_bzero(session, sizeof(*session));
	session->keyring = keyring;
	session->replay.highest = WIRE_ORIGIN - 1;
}

void
session_destroy(struct transport *transport, struct session *session)
{
	session_restart(session);
	pool_release(&transport->pool, session, sizeof(*session));
}

static bool
write_message(struct session *session, struct transport *transport, struct noise *noise,
	      const uint8_t *payload, size_t payload_bytes)
{
	uint8_t ephemeral[NOISE_KEY_BYTES];

	transport->fill_random(transport, ephemeral, sizeof(ephemeral));

	bool done = noise_write(noise, ephemeral, payload, payload_bytes, session->message);

	explicit_bzero(ephemeral, sizeof(ephemeral));
	return done;
}

static bool
take_keys(struct session *session, const struct noise *noise)
{
	const struct aead_library *library = session->keyring->library;
	uint8_t send_key[AEAD_KEY_BYTES];

	session->has_keys = noise_split(noise, send_key, session->receive_key) &&
			    aead_set_key(&session->sending, library, send_key) &&
			    aead_set_key(&session->receiving, library, session->receive_key);
	explicit_bzero(send_key, sizeof(send_key));
	if (session->has_keys)
		explicit_bzero(&session->noise, sizeof(session->noise));
	return session->has_keys;
}

bool
session_write_connect(struct session *session, struct transport *transport, const uint8_t *hello)
{
	const struct prologue prologue = prologue_of(hello);

	session->has_connect = noise_begin(&session->noise, true, session->keyring->keys[0],
					   &prologue, sizeof(prologue)) &&
			       write_message(session, transport, &session->noise, hello, 0);
	return session->has_connect;
}

bool
session_read_connect(const struct keyring *keyring, const uint8_t *hello, const uint8_t *message,
		     struct noise *noise)
{
	const struct prologue prologue = prologue_of(hello);
	uint8_t no_payload;

	for (unsigned i = 0; i < keyring->count; i++)
		if (noise_begin(noise, false, keyring->keys[i], &prologue, sizeof(prologue)) &&
		    noise_read(noise, message, &no_payload, 0))
			return true;
	return false;
}

bool
session_write_accept(struct session *session, struct transport *transport, struct noise *noise,
		     const uint8_t *hello)
{
	session_restart(session);
	return write_message(session, transport, noise, hello, WIRE_HELLO_BYTES) &&
	       take_keys(session, noise);
}

bool
session_read_accept(struct session *session, const uint8_t *message, uint8_t *hello)
{
	struct noise noise = session->noise;
	bool done = session->has_connect && noise_read(&noise, message, hello, WIRE_HELLO_BYTES) &&
		    take_keys(session, &noise);

	explicit_bzero(&noise, sizeof(noise));
	return done;
}

static uint64_t
epoch_of(const struct session *session, uint64_t number)
{
	return (number - WIRE_ORIGIN) >> session->keyring->epoch_bits;
}

static __rte_noinline void
renew_sending(struct session *session)
{
	uint8_t key[AEAD_KEY_BYTES];

	aead_next_key(&session->sending, key);
	aead_set_key(&session->sending, session->keyring->library, key);
	explicit_bzero(key, sizeof(key));
	session->send_epoch++;
}

uint16_t
session_seal(struct session *session, uint64_t number, uint8_t *packet, const uint8_t *text,
	     size_t length)
{
	while (unlikely(session->send_epoch < epoch_of(session, number)))
		renew_sending(session);
	aead_seal(&session->sending, number,
		  &(struct aead_job){ packet, WIRE_HEADER_BYTES, text, packet + WIRE_HEADER_BYTES,
				      length });
	return (uint16_t)(WIRE_HEADER_BYTES + length + AEAD_TAG_BYTES);
}

/* Opens a packet of the previous or the next epoch. Only an authentic one advances the epoch. */
static __rte_noinline bool
open_in_other_epoch(struct session *session, uint64_t epoch, uint64_t number,
		    const struct aead_job *job)
{
	const struct aead_library *library = session->keyring->library;
	bool is_next = epoch == session->receive_epoch + 1;
	uint8_t key[AEAD_KEY_BYTES];

	if (is_next)
		aead_next_key(&session->receiving, key);
	else if (epoch + 1 == session->receive_epoch)
		memcpy(key, session->earlier_key, sizeof(key));
	else
		return false;
	aead_set_key(&session->receiving, library, key);

	bool authentic = aead_open(&session->receiving, number, job);

	if (authentic && is_next) {
		memcpy(session->earlier_key, session->receive_key, sizeof(key));
		memcpy(session->receive_key, key, sizeof(key));
		session->receive_epoch = epoch;
	} else {
		aead_set_key(&session->receiving, library, session->receive_key);
	}
	explicit_bzero(key, sizeof(key));
	return authentic;
}

static bool
refuse(struct transport *transport, enum worker_counter reason)
{
	transport_count(transport, reason);
	return false;
}

bool
session_open(struct session *session, struct transport *transport, const uint8_t *packet,
	     size_t length, uint8_t *text)
{
	if (unlikely(length < WIRE_HEADER_BYTES + AEAD_TAG_BYTES))
		return refuse(transport, DROP_TRUNCATED);

	uint64_t number =
		wire_full_number(session->replay.highest, wire_read_header(packet).number);
	uint64_t epoch = epoch_of(session, number);
	const struct aead_job job = { packet, WIRE_HEADER_BYTES, packet + WIRE_HEADER_BYTES, text,
				      length - WIRE_HEADER_BYTES - AEAD_TAG_BYTES };

	if (unlikely(!session->has_keys))
		return refuse(transport, DROP_UNEXPECTED);
	if (unlikely(replay_has_seen(&session->replay, number)))
		return refuse(transport, DROP_REPLAYED);
	if (!(likely(epoch == session->receive_epoch)
		      ? aead_open(&session->receiving, number, &job)
		      : open_in_other_epoch(session, epoch, number, &job)))
		return refuse(transport, DROP_NOT_AUTHENTIC);
	replay_note(&session->replay, number);
	return true;
}
