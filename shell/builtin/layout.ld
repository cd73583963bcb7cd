/*
 * Each fork copies every mapping. The child then takes a page fault for each aligned 64 KiB of code
 * that it touches, and pays for every page there. So what a child needs to run a program comes last
 * and alone, and what it needs to write a span fits the first 64 KiB. All variables share one
 * mapping; see also hot.h.
 */
SECTIONS
{
    .text.seldom : {
        BYTE(0)
        */builtin.o(.text) */imports.o(.text) */tracer.o(.text) */directory.o(.text)
        */rules.o(.text) */conversion.o(.text) */call.o(.text)
        . = ALIGN(65536); /* a gap would be two more mappings */
    }
    .text.programs : ALIGN(65536) {
        */shell/builtin/*.o(.text .rodata .rodata.*)
        */bash_env.o(.text) */syntax.o(.text) */traceparent.o(.text .rodata .rodata.*)
        *(.text.hot .text.hot.*)
    }
}
INSERT AFTER .eh_frame;

SECTIONS
{
    .variables : ALIGN(4096) { *(.data.process) *(hot) *(hot_start) *(.bss) }
}
INSERT AFTER .data;
