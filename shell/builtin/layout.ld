/*
 * Each fork copies every mapping, and the child then takes a page fault for each aligned 64 KiB of
 * code that it touches. So what runs for each command has one such stretch to itself, and all
 * variables share one mapping. See also hot.h.
 */
SECTIONS
{
    /* A gap would be two more mappings. */
    .padding : { BYTE(0); . = ALIGN(65536); }
    .text.commands : ALIGN(65536)
    {
        EXCLUDE_FILE(*/builtin.o */imports.o */call.o */directory.o */rules.o */conversion.o *crt*.o)
            *(.text .rodata .rodata.*)
        *(.text.hot .text.hot.*)
    }
}
INSERT AFTER .eh_frame;

SECTIONS
{
    .variables : ALIGN(4096)
    {
        *(.data.process) *(hot) *(hot_start) *(.bss)
    }
}
INSERT AFTER .data;
