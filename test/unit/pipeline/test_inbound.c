/* Orders of events that two weft processes cannot be made to produce, against a stand-in worker. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "pipeline/remote/inbound.h"

static struct {
	unsigned room; /* how many more the stream takes */
	char taken[64]; /* the first byte of each */
	int retained;
	bool paused[2];
	bool out_of_memory;
} world;

static struct stream onward;
static struct inbound inbound;

unsigned
stream_push(struct stream *stream, const struct message *messages, unsigned count)
{
	unsigned taken = 0;

	assert_ptr_equal(stream, &onward);
	for (; taken < count && world.room; taken++, world.room--)
		world.taken[strlen(world.taken)] = *(const char *)messages[taken].data;
	return taken;
}

int
weft_receive_pieces(struct weft_endpoint *endpoint, enum weft_priority priority)
{
	(void)endpoint;
	(void)priority;
	return 0;
}

int
weft_retain(struct weft_event *event)
{
	(void)event;
	world.retained += !world.out_of_memory;
	return -world.out_of_memory;
}

void
weft_release(struct weft_endpoint *endpoint, const void *data)
{
	(void)endpoint;
	(void)data;
	world.retained--;
}

void
weft_pause(struct weft_endpoint *endpoint, enum weft_priority priority)
{
	(void)endpoint;
	world.paused[priority] = true;
}

void
weft_resume(struct weft_endpoint *endpoint, enum weft_priority priority)
{
	(void)endpoint;
	world.paused[priority] = false;
}

static int
set_up(void **state)
{
	(void)state;
	memset(&world, 0, sizeof(world));
	inbound = (struct inbound){ .stream = &onward, .takes_pieces = true };
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	inbound_free(&inbound);
	return 0;
}

/*
 * One poll, with an event for each character: a letter is a message, of high priority if it is a
 * capital, and 0, 1 and 2 are the pieces of a low one. Returns whether any was lost.
 */
static bool
arrive(const char *script)
{
	struct weft_event events[16] = { 0 };
	unsigned count = (unsigned)strlen(script);
	bool lost = false;

	for (unsigned i = 0; i < count; i++)
		events[i] = (struct weft_event){
			.data = &script[i],
			.length = 1,
			.offset = script[i] <= '2' ? script[i] - '0' : 0,
			.total = script[i] <= '2' ? 3 : 1,
			.type = script[i] <= '2' ? WEFT_EVENT_PIECE : WEFT_EVENT_MESSAGE,
			.priority = script[i] >= 'A' && script[i] <= 'Z',
		};
	for (unsigned done = 0; done < count && !lost;)
		done += inbound_on_data(&inbound, events + done, count - done, &lost);
	return lost;
}

static void
begin_long_message(void)
{
	inbound_on_incoming(&inbound, &(struct weft_event){ .priority = WEFT_LOW });
}

static void
assert_drains_to(const char *expected)
{
	world.room = sizeof(world.taken) - 1;
	inbound_drain(&inbound, NULL);
	assert_string_equal(world.taken, expected);
	assert_int_equal(world.retained, 0);
	assert_false(world.paused[WEFT_LOW] || world.paused[WEFT_HIGH]);
}

static void
refused_messages_pause_their_flows_and_keep_their_order(void **state)
{
	(void)state;
	world.room = 1;
	arrive("abC");
	assert_true(world.paused[WEFT_LOW] && world.paused[WEFT_HIGH]);
	world.room = 1;
	assert_true(inbound_drain(&inbound, NULL));
	assert_true(world.paused[WEFT_LOW] && inbound_is_behind(&inbound));
	assert_drains_to("abC");
}

static void
high_message_waits_for_the_last_piece_of_a_low_one(void **state)
{
	(void)state;
	world.room = 10;
	begin_long_message();
	arrive("0AB1");
	assert_string_equal(world.taken, "01");
	assert_true(world.paused[WEFT_HIGH] && !world.paused[WEFT_LOW]);
	arrive("2a");
	assert_drains_to("012ABa");
}

static void
pieces_resume_while_a_high_message_still_waits(void **state)
{
	(void)state;
	begin_long_message();
	arrive("0A");
	world.room = 10;
	inbound_drain(&inbound, NULL);
	assert_true(world.paused[WEFT_HIGH] && !world.paused[WEFT_LOW]);
	arrive("12");
	assert_drains_to("012A");
}

static void
message_that_cannot_be_kept_is_reported(void **state)
{
	(void)state;
	world.out_of_memory = true;
	assert_true(arrive("a"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(refused_messages_pause_their_flows_and_keep_their_order),
		TEST(high_message_waits_for_the_last_piece_of_a_low_one),
		TEST(pieces_resume_while_a_high_message_still_waits),
		TEST(message_that_cannot_be_kept_is_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
