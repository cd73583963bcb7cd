#include "metrics/elf/operand.h"
#include "qa/unit/unit.h"

static void check(GElf_Half machine, const char *operands, const char *expected)
{
    struct elf_symbol symbols[] = {{.name = "stats", .address = 0x5000, .is_defined = true},
                                   {.name = "twice", .address = 0x6000, .is_defined = true},
                                   {.name = "twice", .address = 0x7000, .is_defined = true}};
    struct elf_file file = {.header.e_machine = machine, .symbols = {symbols, COUNT_OF(symbols)}};
    struct buffer found = {0};

    for (struct operand operand; operand_take(&operands, &file, 0x1000, &operand);)
        buffer_format(&found, *operand.fetch ? "%s:%s " : "none ", operand.fetch, operand.type);
    ck_assert_str_eq(buffer_string(&found), expected);
    buffer_free(&found);
}

START_TEST(x86_operands_become_fetches)
{
    check(EM_X86_64, "8@%rax -4@%r14d 1@%dil 1@%bl 1@%ah -2@%si %rbp",
          "%ax:u64 %r14:s32 %di:u8 %bx:u8 %ax:b8@8/16 %si:s16 %bp:u64 ");
    check(EM_X86_64, "-4@$-3 4@(%r12) -4@-136(%rbp) 8@0x10(%rsp)",
          "\\-3:s32 +0(%r12):u32 -136(%bp):s32 +16(%sp):u64 ");
    check(EM_X86_64, "-4@40+stats(%rip) 4@stats-8(%rip) 8@stats",
          "+16424(%ip):s32 +16376(%ip):u32 +16384(%ip):u64 ");
}
END_TEST

START_TEST(what_cannot_be_fetched_keeps_its_place)
{
    check(EM_X86_64,
          "8f@%xmm0 8@(%rax,%rbx,8) 4@absent(%rip) 4@twice(%rip) 4@%fs:16 16@%rax 4@stats(%rax) "
          "8@$stats 4@%ecx",
          "none none none none none none none none %cx:u32 ");
}
END_TEST

START_TEST(arm_operands_become_fetches)
{
    check(EM_AARCH64, "8@x19 -4@w0 -4@[sp, 12] 8@[x1] -4@-5 4@[x0, x1] 8@[x29, #-16]",
          "%x19:u64 %x0:s32 +12(%sp):s32 +0(%x1):u64 \\-5:s32 none -16(%x29):u64 ");
}
END_TEST

UNIT_SUITE("operand", x86_operands_become_fetches, what_cannot_be_fetched_keeps_its_place,
           arm_operands_become_fetches)
