/*
 * An application that uses weft.h as a user would and knows what the other side did. It checks
 * every result and event against that, so each test that drives it checks the guarantees too.
 *
 * An `app` is one life of a program on a host, and a `party` its side of one connection.
 */
#ifndef SIM_MODEL_H
#define SIM_MODEL_H

#include <weft.h>

#include "test/sim/world/host.h"

#define PORT 7400
#define EVENTS_MAX 256

struct party;

/* How a party behaves. All zero takes each message whole and at once, and confirms a close. */
struct habits {
	/* Probabilities for each event. */
	double retain;
	double pause;
	double supply_buffer;
	double take_pieces;
	uint64_t dawdle_ns; /* the longest that it retains or pauses; NEVER leaves it to the test */
	uint32_t gather_period; /* if not 0, part counts repeat after so many messages */
	bool withholds_confirmation;
	bool closes_when_done; /* once its streams are sent */
	bool frees_when_ended;
	/* If not 0, it calls `quit` while handling the event with this count. */
	uint64_t quit_at_event;
	void (*quit)(struct party *party);
};

struct outgoing {
	uint32_t length;
	uint32_t flags;
	uint64_t accepted_ns;
	void *lent; /* a direct send's memory, until it is the party's again */
};

/* Messages to send as fast as the flow takes them. */
struct stream {
	uint64_t count;
	uint32_t length;
	uint32_t flags;
	/* If set, it picks each message's length and mode instead. */
	void (*vary)(struct party *party, uint32_t *length, uint32_t *flags);
	uint64_t gap_ns; /* the longest pause after a burst */
};

struct outflow {
	struct outgoing *messages;
	uint64_t accepted;
	uint64_t reported; /* no WEFT_EVENT_SENT is due for messages before this */
	uint64_t known_received; /* the highest that the library has claimed */
	uint64_t known_consumed;
	bool blocked; /* by -EAGAIN */
	struct stream stream;
	uint64_t resume_ns;
};

struct retained {
	const void *data;
	uint64_t number;
	uint32_t offset;
	uint32_t length;
};

enum intake {
	INTAKE_NONE, /* no long message is announced */
	INTAKE_UNDECIDED,
	INTAKE_WHOLE,
	INTAKE_SUPPLIED,
	INTAKE_PIECES,
};

struct inflow {
	uint64_t delivered;
	uint64_t delivered_bytes;
	uint64_t finished; /* delivered before the last poll began */
	uint64_t worst_latency_ns;
	enum intake intake;
	uint32_t total;
	uint32_t piece_offset;
	void *supplied;
	bool paused;
	uint64_t paused_in_poll;
	struct retained *retained;
	size_t retained_count;
};

struct party {
	struct habits habits;
	struct app *app; /* NULL for a stand-in */
	struct weft_endpoint *endpoint; /* dangling once `freed` */
	struct party *peer; /* NULL until there is one */
	struct host *host;
	struct host *peer_host;
	struct weft_endpoint_options options;
	unsigned number;
	struct outflow out[2];
	struct inflow in[2];
	struct timer timer;
	uint64_t created_ns;

	/* What it has done. */
	bool closed;
	bool confirmed;
	bool reset;
	bool freed;
	uint64_t freed_in_poll;

	/* What it has been told. */
	uint64_t event_count;
	uint64_t accepted_in_poll; /* 0 if it is not from a listener */
	bool connected;
	bool saw_end;
	bool saw_confirmed;
	bool saw_closed;
	int error;
	char reason[2 * WEFT_REASON_MAX];
	uint64_t ended_ns;

	/* A failure whose cause the model cannot see must be declared here. */
	int allowed_error;
};

/* Data from the last poll, which must stay as it is until the next. */
struct loan {
	const void *data;
	uint64_t key;
	uint32_t offset;
	uint32_t length;
};

struct app {
	struct host *host;
	struct habits habits; /* for its new parties */
	void (*on_accept)(struct party *party);
	unsigned event_capacity;
	uint64_t tick_ns; /* how long it stays away after a turn that has no event */
	uint64_t event_ns; /* how long it takes over each event */
	double progress; /* how often a turn is weft_progress() and not weft_poll() */
	uint32_t message_limit_bytes;
	struct weft_endpoint_options listener;
	void *arena;
	size_t arena_bytes;

	bool stopped;
	uint64_t stopped_ns;
	uint64_t poll_count;
	uint64_t accept_count;
	size_t peak_bytes;
	struct party *event_parties[EVENTS_MAX];
	unsigned event_count;
	struct loan loans[EVENTS_MAX];
	unsigned loan_count;
};

struct model {
	struct party **parties;
	unsigned party_count;
	uint64_t last_event_ns;
	bool silence_possible; /* the network may be down for a whole timeout */
	bool last_word_may_be_lost; /* it may lose all that a lingering endpoint sends */
};

extern struct model model;

void model_begin(void);

/* Stops every app, and checks what could be known only at the end. */
void model_end(void);

/* app.c */

struct app *app_start(struct host *host, struct weft_worker_options options);
void app_listen(struct app *app, struct weft_endpoint_options options);
void app_attach_arena(struct app *app, size_t bytes);
void app_crash(struct app *app);

/* weft_worker_destroy(). Not from within a turn. */
void app_shut_down(struct app *app);

/* True if a program on the host has stopped since then. */
bool host_stopped_since(const struct host *host, uint64_t since_ns);

/* party.c */

/* To PORT. The channel tells the model which connect a listener has accepted. */
struct party *party_connect(struct app *app, struct host *to, struct weft_endpoint_options options);

/* Likewise, but with the peer's text given. `to` is the host that is expected to accept. */
struct party *party_connect_by(struct app *app, struct host *to, const char *peer,
			       struct weft_endpoint_options options);

/* As party_connect(), but NULL with the error in `status` if the library refuses. */
struct party *party_try_connect(struct app *app, struct host *to,
				struct weft_endpoint_options options, int *status);

/* Stands in the model's books for a peer that the test plays itself, on channel 0. */
struct party *party_stand_in(struct host *host, struct host *to);

void party_close(struct party *party);
void party_confirm(struct party *party);
void party_reset(struct party *party, const char *reason);
void party_free(struct party *party);

/* Checks the counts in it against what the peer has really done. */
struct weft_endpoint_info party_info(struct party *party);

bool party_ended(const struct party *party);

/* sender.c */

/* Returns what weft_send_burst() said, 0 for accepted. */
int party_send(struct party *party, uint32_t length, uint32_t flags);
void party_stream(struct party *party, struct stream stream);

/* Notes a low message that the test sends by itself, and returns the key of its content. */
uint64_t party_book(struct party *party, uint32_t length);

/* The streams are sent, and all of it delivered. */
bool party_delivered(const struct party *party);

/* receiver.c */

void party_pause(struct party *party, unsigned priority);
void party_resume(struct party *party, unsigned priority);
void party_release(struct party *party, unsigned priority, size_t which);

#endif
