/*
 * The shape of the 512-bit kernel, which the tests also build for CPUs without AVX-512. Vectors
 * this wide far outrun the crc32 instruction, so the streams take only what does not fill a round.
 */
#ifndef CHECKSUM_AVX512_H
#define CHECKSUM_AVX512_H

#define VECTOR_BYTES 64
#define ROUND_STREAM_WORDS 0

#endif
