/* Between libpcap's handles and the link types in files, which libpcap numbers differently. */
#ifndef PIPELINE_FILE_PCAP_FILE_H
#define PIPELINE_FILE_PCAP_FILE_H

#include <pcap/pcap.h>
#include <stdint.h>

#include "pipeline/config/problem.h"

/* Each returns 0, or -1 with the cause. */

int pcap_file_link_type(pcap_t *pcap, uint32_t *link_type, struct error_text *problem);

/*
 * For times in nanoseconds and the longest packets that libpcap reads, in this host's byte order.
 */
int pcap_file_make_header(uint32_t link_type, struct pcap_file_header *header,
			  struct error_text *problem);

/* As tcpdump does for a file of this link type. Free the program with pcap_freecode(). */
int pcap_file_compile(uint32_t link_type, const char *expression, struct bpf_program *program,
		      struct error_text *problem);

#endif
