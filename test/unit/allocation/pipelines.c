/* Whole pipelines on sockets, through the public calls. */
#include <errno.h>
#include <ftw.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <weft_pipeline.h>

#include "pipeline/file/pcap_file.h"
#include "pipeline/run/pipelines.h"
#include "test/unit/allocation/trial.h"

#define LINES 10
#define LONG_LINE_BYTES 100000
#define PACKETS 10

/* With ' for ". A string is longer than jansson's first buffer for one. */
static const char line_file[] =
	"{ 'vars': { 'port': 27400, 'copy': 'the copy that stays at home' },"
	"  'links': { 'net': { 'driver': 'socket', 'address': '${host}' } },"
	"  'pipelines': ["
	"    { 'lcore': 0, 'stages': [ { 'type': 'read', 'path': 'in', 'format': 'lines' },"
	"        { 'type': 'tee', 'to': [ '${copy}', 'away' ] } ] },"
	"    { 'lcore': 0, 'stages': [ { 'type': 'dequeue', 'fifo': '${copy}', 'size': '64KiB' },"
	"        { 'type': 'write', 'path': 'copy', 'format': 'lines' } ] },"
	"    { 'lcore': 0, 'stages': [ { 'type': 'dequeue', 'fifo': 'away', 'size': '64KiB' },"
	"        { 'type': 'limit', 'rate': '10Gbit' },"
	"        { 'type': 'send', 'to': '${host}:${port}', 'reconnect': true,"
	"          'reconnect_for': '1s', 'arena': '1MiB' } ] },"
	"    { 'lcore': 1, 'stages': [ { 'type': 'recv', 'port': '${port}', 'peers': 1 },"
	"        { 'type': 'write', 'path': 'out', 'format': 'lines' } ] } ] }";

/* All the packets are of one flow, so they take the same branch. */
static const char packet_file[] =
	"{ 'links': { 'net': { 'driver': 'socket', 'address': '${host}' } },"
	"  'pipelines': ["
	"    { 'lcore': 0, 'stages': [ { 'type': 'read', 'path': 'in', 'format': 'pcap' },"
	"        { 'type': 'filter', 'expression': 'greater 60' },"
	"        { 'type': 'send', 'to': '${host}:27400', 'mode': 'buffered' } ] },"
	"    { 'lcore': 0, 'stages': [ { 'type': 'recv', 'port': 27400, 'peers': 1 },"
	"        { 'type': 'balance', 'to': [ 'a', 'b' ], 'by': 'flow' } ] },"
	"    { 'lcore': 0, 'stages': [ { 'type': 'dequeue', 'fifo': 'a', 'size': '64KiB' },"
	"        { 'type': 'write', 'path': 'a', 'format': 'pcap' } ] },"
	"    { 'lcore': 0, 'stages': [ { 'type': 'dequeue', 'fifo': 'b', 'size': '64KiB' },"
	"        { 'type': 'write', 'path': 'b', 'format': 'pcap' } ] } ] }";

static const char command_file[] =
	"{ 'links': { 'net': { 'driver': 'socket', 'address': '${host}' } },"
	"  'pipelines': ["
	"    { 'lcore': 0, 'for_each': 'a b', 'stages': [ { 'type': 'read', 'path': 'in' },"
	"        { 'type': 'send', 'to': '${host}:27400' },"
	"        { 'type': 'write', 'path': '${each}' } ] },"
	"    { 'lcore': 0, 'stages': [ { 'type': 'recv', 'port': 27400, 'peers': 2 },"
	"        { 'type': 'run', 'command': [ 'cat' ] }, { 'type': 'reply' } ] } ] }";

static const char small_file[] =
	"{ 'links': { 'net': { 'driver': 'socket', 'address': '${host}' } },"
	"  'pipelines': [ { 'stages': [ { 'type': 'generate', 'count': 1 },"
	"        { 'type': 'udp_out', 'to': '${host}:27400' } ] } ] }";

static char folder[] = "/tmp/weft-allocation-XXXXXX";
static struct weft_pipelines *pipelines;
static atomic_bool is_running, blames_memory;

/* A recv would wait for good for a sender that has failed, so do as its user would. */
static void
note(void *context, const char *line)
{
	(void)context;
	if (getenv("WEFT_TRACE"))
		fprintf(stderr, "%s\n", line);
	if ((strcasestr(line, "memory") || strstr(line, "cannot start")) &&
	    !atomic_exchange(&blames_memory, true) && is_running)
		weft_pipelines_stop(pipelines);
}

static void
prepare(const char *text)
{
	require(mkdtemp(folder) && chdir(folder) == 0);

	FILE *file = fopen("job.json", "w");

	require(file);
	for (; *text; text++)
		fputc(*text == '\'' ? '"' : *text, file);
	fclose(file);
}

static int
load(void)
{
	static char host[32];
	static const char *const settings[] = { host, NULL };
	const struct weft_pipelines_options options = { sizeof(options), "job.json", settings,
							.log = note };

	snprintf(host, sizeof(host), "host=" TRIAL_ADDRESS, TRIAL_ADDRESS_BYTES);
	return weft_pipelines_load(&options, &pipelines);
}

static int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path);
}

static bool
finish(bool succeeded)
{
	weft_pipelines_free(pipelines);
	require(nftw(folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS) == 0);
	return succeeded;
}

static bool
run(unsigned nth)
{
	failing_start(0);
	require(load() == 0);
	failing_start(nth);
	is_running = true;

	int error = weft_pipelines_run(pipelines);

	require(error == 0 || (error == -EIO && blames_memory));
	return error == 0;
}

static bool
is_like_input(const char *path)
{
	FILE *expected = fopen("in", "r"), *actual = fopen(path, "r");
	bool same = expected && actual;

	for (int byte = 0; same && byte != EOF;)
		same = (byte = fgetc(expected)) == fgetc(actual);
	if (expected)
		fclose(expected);
	if (actual)
		fclose(actual);
	return same;
}

bool
load_pipelines(unsigned nth)
{
	prepare(line_file);
	failing_start(0);
	require(load() == 0);

	struct weft_pipelines *reference = pipelines;

	pipelines = NULL;
	failing_start(nth);

	int error = load();

	require(error == -ENOMEM ||
		(error == 0 && json_equal(pipelines->plan->document, reference->plan->document)));
	weft_pipelines_free(reference);
	return finish(error == 0);
}

bool
run_line_pipelines(unsigned nth)
{
	prepare(line_file);

	FILE *input = fopen("in", "w");

	require(input);
	for (unsigned i = 0; i < LINES; i++)
		fprintf(input, "%*u\n", i == LINES / 2 ? LONG_LINE_BYTES : (int)i, i);
	fclose(input);

	bool succeeded = run(nth);

	require(!succeeded || (is_like_input("copy") && is_like_input("out")));
	return finish(succeeded);
}

bool
run_packet_pipelines(unsigned nth)
{
	struct pcap_file_header header;
	struct error_text problem;

	prepare(packet_file);

	FILE *input = fopen("in", "w");

	require(input && pcap_file_make_header(DLT_EN10MB, &header, &problem) == 0);
	fwrite(&header, sizeof(header), 1, input);
	for (unsigned i = 0; i < PACKETS; i++) {
		const uint32_t record[] = { i, 0, 64 + i * 300, 64 + i * 300 };

		fwrite(record, sizeof(record), 1, input);
		fprintf(input, "%*u", (int)record[2], i);
	}
	fclose(input);

	bool succeeded = run(nth);

	require(!succeeded || is_like_input("a") || is_like_input("b"));
	return finish(succeeded);
}

bool
run_command_pipelines(unsigned nth)
{
	prepare(command_file);

	FILE *input = fopen("in", "w");

	require(input);
	fprintf(input, "%*u", LONG_LINE_BYTES, 1u);
	fclose(input);

	bool succeeded = run(nth);

	require(!succeeded || (is_like_input("a") && is_like_input("b")));
	return finish(succeeded);
}

bool
report_on_pipelines(unsigned nth)
{
	prepare(small_file);
	require(run(0));

	char *reference = weft_pipelines_report(pipelines);

	failing_start(nth);

	char *report = weft_pipelines_report(pipelines);
	bool succeeded = report != NULL;

	require(reference && (!report || strcmp(report, reference) == 0));
	free(reference);
	free(report);
	return finish(succeeded);
}
