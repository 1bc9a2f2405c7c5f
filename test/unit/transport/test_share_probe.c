#include "test/support/seeded.h"
#include "transport/path/share_probe.h"

/* The rate answers every probe as it would with a share of a quarter. */
static double
growth_over_probes(double added_loss)
{
	struct share_probe probe;
	double cwnd = 100, sent_gain = 0;

	share_probe_init(&probe);
	for (unsigned i = 0; i < 60; i++) {
		const struct probe_round last = { .cwnd = 100,
						  .rate = (1 + sent_gain) / (1 + sent_gain / 4),
						  .loss = sent_gain ? added_loss : 0 };

		sent_gain = share_probe_factor(&probe) - 1;
		cwnd *= share_probe_on_round(&probe, &last);
	}
	return cwnd / 100;
}

static void
loss_that_probes_add_counts_towards_the_share(void **state __rte_unused)
{
	assert_true(growth_over_probes(0) > 1.1);
	assert_true(growth_over_probes(0.1) < 0.9);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(loss_that_probes_add_counts_towards_the_share),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
