/* A pipeline file, parsed and checked. Making a plan touches no device and no output. */
#ifndef PIPELINE_PLAN_PLAN_H
#define PIPELINE_PLAN_PLAN_H

#include <weft_eal.h>

#include "pipeline/plan/catalogue.h"
#include "pipeline/stage.h"

#define PLAN_LINKS_MAX 64u
#define PLAN_PIPELINES_MAX 256u /* counting each copy */
#define PLAN_STAGES_MAX 32u /* in one pipeline */
#define PLAN_LCORES_MAX 128u
#define PLAN_BRANCHES_MAX 64u /* FIFOs that one stage writes */

union link_key_value {
	const char *text;
	uint64_t number;
	bool flag;
};

/* A link's keys, as the file gives them. */
struct link_keys {
	const char *driver;
	const char *address;
	const char *key_file;
	const char *spare_key_file;
	uint64_t mtu;
	bool offloads;
	union link_key_value of_drivers[OPTIONS_MAX]; /* in the order of weft_link_key_at() */
	json_t *dscp;
	uint64_t dscp_low;
	uint64_t dscp_high;
	json_t *impair;
};

struct plan_link {
	const char *name;
	struct json_path path;
	struct link_keys keys;
	struct weft_link_options options;
	struct weft_impairment impairment;
	int node; /* of its device, once the run has opened it; or -1 */
};

/* A reader with `for_each` has one for each item, and a writer to their name gets them all. */
struct plan_fifo {
	const char *name;
	bool is_expendable; /* a writer goes on if its reader fails */
	uint64_t bytes;
	const struct plan_stage *reader;
	unsigned writer_count;
	unsigned unchecked_writers;
	struct traffic traffic;
};

struct plan_stage {
	const struct stage_type *type;
	void *options;
	struct json_path path;
	struct plan_pipeline *pipeline;

	/* From the options' types. */
	const struct plan_link *link;
	struct plan_fifo *input_fifo;
	unsigned output_count;
	struct plan_fifo *output_fifos[PLAN_BRANCHES_MAX];

	/* From the stage's check. */
	uint16_t listen_port;
	bool serves; /* its link to other processes */
	bool has_reply_path; /* in the origin of each stream that it opens */
	bool is_tcp;
	const char *destination; /* "address:port" or "name:port", or several with commas */
	uint64_t arena_bytes;
	uint64_t buffer_bytes; /* any other memory of its own that is worth showing in the plan */
	uint64_t delay_ns; /* for which it holds each message */
	bool appends; /* to its output, which it then need not be able to replace */
	bool reopens; /* its output when asked to, for a rotation of logs */

	/*
	 * The destination as a list of addresses, once the run has looked it up. It may be empty
	 * behind a FIFO that is expendable.
	 */
	char resolved[WEFT_PEER_TEXT_BYTES];
};

/* A list of lcores makes one of these for each, and so does `for_each`. */
struct plan_pipeline {
	const struct plan *plan;
	char name[WEFT_ADDRESS_TEXT_BYTES];
	struct json_path path;
	const char *each; /* its item of `for_each`, or NULL */
	bool pinned; /* the file chose its lcore */
	bool is_tunnel; /* a TCP peer learns of each failure, so none decides the exit status */
	unsigned copies;
	unsigned copy; /* from 0; copies are next to each other in the plan */
	unsigned lcore;
	int node; /* of its NIC, or of one that it reaches through FIFOs; or -1 */
	unsigned group; /* the first of the pipelines that must share its lcore */
	unsigned stage_count;
	struct plan_stage *stages;
};

static inline bool
plan_stage_is_last(const struct plan_stage *stage)
{
	return stage == &stage->pipeline->stages[stage->pipeline->stage_count - 1];
}

struct plan {
	const struct catalogue *catalogue;
	json_t *document; /* holds every string */
	json_t *blanks; /* see document_load() */
	bool busy_poll;
	unsigned link_count;
	unsigned fifo_count;
	unsigned pipeline_count;
	struct plan_link links[PLAN_LINKS_MAX];
	struct plan_fifo fifos[PLAN_PIPELINES_MAX];
	struct plan_pipeline pipelines[PLAN_PIPELINES_MAX];
};

/* The keys of the top level, a pipeline and a link. */
extern const struct option_spec plan_file_options[];
extern const struct option_spec plan_pipeline_options[];
const struct option_spec *plan_link_options(void);

/*
 * Each setting is "NAME=VALUE". Pipelines are placed as if there were an lcore for each CPU. The
 * catalogue must outlive the plan.
 */
struct plan *plan_load(const struct catalogue *catalogue, const char *path,
		       const char *const *settings, unsigned setting_count,
		       struct error_text *problem);

/* Likewise, from what document_load() gives. It takes references of its own. */
struct plan *plan_create(const struct catalogue *catalogue, json_t *document, json_t *blanks,
			 struct error_text *problem);
void plan_free(struct plan *plan);

/* An lcore that pipelines may be placed on. */
struct lcore_slot {
	unsigned lcore;
	int node; /* -1 if it is on several, or is movable and no pipeline has asked for one */
	bool movable;
};

/*
 * Places the pipelines again, near their links. Movable slots get the nodes that they should have.
 */
int plan_place(struct plan *plan, struct lcore_slot *slots, unsigned slot_count,
	       struct error_text *problem);

/* Logs a line for each link that is used from another node than its own. */
void plan_warn_of_remote_links(const struct plan *plan, const struct lcore_slot *slots,
			       unsigned slot_count, void (*log)(void *context, const char *line),
			       void *context);

/* Fills up to PLAN_LCORES_MAX lcores that have a pipeline, in rising order. Returns how many. */
unsigned plan_lcores(const struct plan *plan, unsigned *lcores);

/* Refuses a file with two uses that would harm each other. `report_path` may be NULL. */
int plan_check_overlap(const struct plan *plan, const char *pipeline_path, const char *report_path,
		       struct error_text *problem);

/* Refuses a key file that holds no key, and logs a line for each that others can read. */
int plan_check_keys(const struct plan *plan, void (*log)(void *context, const char *line),
		    void *context, struct error_text *problem);

/* Refuses an input that cannot be read and an output that cannot be written, opening neither. */
int plan_check_access(const struct plan *plan, struct error_text *problem);

/* Whether what `sender` sends would reach `listener`, or at least could reach nobody else. */
bool plan_feeds(const struct plan *plan, const struct plan_stage *sender,
		const struct plan_stage *listener);

/* What the plan asks of the EAL. It points into itself and the plan. */
struct plan_eal {
	struct weft_eal_options options;
	const struct weft_link_options *links[PLAN_LINKS_MAX];
	unsigned lcores[PLAN_LCORES_MAX];
};

void plan_eal(const struct plan *plan, const char *const *arguments, unsigned argument_count,
	      struct plan_eal *eal);

/* The steps of plan_load(), in order. */
int plan_parse_links(struct plan *plan, json_t *links, struct error_text *problem);
int plan_check_flow(struct plan *plan, struct error_text *problem);
int plan_place_on_cpus(struct plan *plan, struct error_text *problem);

/*
 * For a key that lets in more if it is left out: refuses a value that an empty --set has made
 * empty, as the shell does for a variable that is not set.
 */
int plan_refuse_blank(const struct plan_stage *stage, struct json_path path,
		      struct error_text *problem);

/* For a stage that is last, although a TCP peer awaits what it gets back. Returns -1. */
int plan_refuse_lost_replies(const struct plan_stage *stage, struct error_text *problem);

/* Appends why the stage cannot take this content. Returns -1. */
int plan_explain_content(const struct plan_stage *stage, enum content content,
			 struct error_text *problem);

uint64_t plan_longest_delay_ns(const struct plan *plan);

const struct plan_link *plan_find_link(const struct plan *plan, const char *name);

/* Whether it runs on a DPDK port, and so has no address but the one that it is given. */
bool plan_link_is_port(const struct plan_link *link);

/* Whether only this host can reach it. */
bool plan_link_is_local(const struct plan_link *link);

void plan_print_links(const struct plan *plan, FILE *out);

/* Visits every stage of every pipeline: for (stage = NULL; (stage = plan_next_stage(...));) */
const struct plan_stage *plan_next_stage(const struct plan *plan, const struct plan_stage *stage);

#endif
