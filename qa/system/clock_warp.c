/*
 * clock_warp OFFSET_NS PPM <IN >OUT: gives a pcap file of this machine a wrong clock, which drifts
 * from the first packet on. Stamps keep the file's precision.
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define MICROSECOND_MAGIC 0xa1b2c3d4
#define NANOSECOND_MAGIC 0xa1b23c4d
#define SECOND INT64_C(1000000000)

struct record {
    uint32_t seconds, fraction, length, original_length;
    char data[262144];
};

int main(int argc, char **argv)
{
    static struct record record;
    const size_t head = sizeof record - sizeof record.data;
    uint32_t header[6];
    int64_t first = 0;

    if (argc != 3 || fread(header, sizeof header, 1, stdin) != 1 ||
        (header[0] != MICROSECOND_MAGIC && header[0] != NANOSECOND_MAGIC))
        errx(2, "usage: clock_warp OFFSET_NS PPM <PCAP");
    int64_t offset = strtoll(argv[1], NULL, 10), unit = header[0] == NANOSECOND_MAGIC ? 1 : 1000;
    double rate = strtod(argv[2], NULL) / 1e6;

    fwrite(header, sizeof header, 1, stdout);
    while (fread(&record, head, 1, stdin) == 1) {
        int64_t time = record.seconds * SECOND + record.fraction * unit;

        if (record.length > sizeof record.data || fread(record.data, record.length, 1, stdin) != 1)
            errx(1, "the capture is cut short");
        first = first ? first : time;
        time += offset + (int64_t)((double)(time - first) * rate);
        record.seconds = (uint32_t)(time / SECOND);
        record.fraction = (uint32_t)(time % SECOND / unit);
        fwrite(&record, head + record.length, 1, stdout);
    }
    return fflush(stdout) != 0;
}
