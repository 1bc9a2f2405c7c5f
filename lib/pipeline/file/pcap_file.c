#include <errno.h>
#include <string.h>

#include "pipeline/file/pcap_file.h"

#define MAGIC_NANOSECONDS 0xa1b23c4d

int
pcap_file_link_type(pcap_t *pcap, uint32_t *link_type, struct error_text *problem)
{
	/* Room for the terminator that a memory stream adds. */
	struct pcap_file_header headers[2];
	FILE *memory = fmemopen(headers, sizeof(headers), "w");

	if (!memory)
		return error_text_set(problem, "%s", strerror(errno));

	pcap_dumper_t *dumper = pcap_dump_fopen(pcap, memory);

	if (!dumper) {
		fclose(memory);
		return error_text_set(problem, "%s", pcap_geterr(pcap));
	}
	pcap_dump_close(dumper);
	*link_type = headers[0].linktype;
	return 0;
}

/* An empty capture, which reads `header` until it is closed. libpcap chooses the snap length. */
static pcap_t *
open_empty(uint32_t link_type, struct pcap_file_header *header, struct error_text *problem)
{
	char error[PCAP_ERRBUF_SIZE];

	*header = (struct pcap_file_header){
		.magic = MAGIC_NANOSECONDS,
		.version_major = PCAP_VERSION_MAJOR,
		.version_minor = PCAP_VERSION_MINOR,
		.linktype = link_type,
	};

	FILE *memory = fmemopen(header, sizeof(*header), "r");
	pcap_t *pcap = memory ? pcap_fopen_offline(memory, error) : NULL;

	if (!pcap)
		error_text_set(problem, "%s", memory ? error : strerror(errno));
	if (!pcap && memory)
		fclose(memory);
	return pcap;
}

int
pcap_file_make_header(uint32_t link_type, struct pcap_file_header *header,
		      struct error_text *problem)
{
	pcap_t *pcap = open_empty(link_type, header, problem);

	if (!pcap)
		return -1;
	header->snaplen = (bpf_u_int32)pcap_snapshot(pcap);
	pcap_close(pcap);
	return 0;
}

int
pcap_file_compile(uint32_t link_type, const char *expression, struct bpf_program *program,
		  struct error_text *problem)
{
	struct pcap_file_header header;
	pcap_t *pcap = open_empty(link_type, &header, problem);

	if (!pcap)
		return -1;

	int result = pcap_compile(pcap, program, expression, 1, 0)
			     ? error_text_set(problem, "%s", pcap_geterr(pcap))
			     : 0;

	pcap_close(pcap);
	return result;
}
