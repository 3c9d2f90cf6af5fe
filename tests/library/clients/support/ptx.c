#include "ptx.h"

#define HEADER ".version 7.0\n.target sm_75\n.address_size 64\n"
#define REGISTERS                                                                                  \
    "  .reg .u64 a, b, c, d, e, began, now;\n  .reg .u32 v, w, x, y, z;\n  .reg .pred p;\n"

/* Opens a kernel, and loads its parameters into the registers a, b, c and so on. */
#define PARAMETER(name) ".param .u64 p" #name
#define LOAD(name) "  ld.param.u64 " #name ", [p" #name "];\n"
#define OPEN(name, parameters) ".visible .entry " name "(" parameters ")\n{\n" REGISTERS
#define TWO PARAMETER(a) ", " PARAMETER(b)
#define THREE TWO ", " PARAMETER(c)
#define FOUR THREE ", " PARAMETER(d)
#define KERNEL_1(name) OPEN(name, PARAMETER(a)) LOAD(a)
#define KERNEL_2(name) OPEN(name, TWO) LOAD(a) LOAD(b)
#define KERNEL_3(name) OPEN(name, THREE) LOAD(a) LOAD(b) LOAD(c)
#define KERNEL_4(name) OPEN(name, FOUR) LOAD(a) LOAD(b) LOAD(c) LOAD(d)
#define KERNEL_5(name) OPEN(name, FOUR ", " PARAMETER(e)) LOAD(a) LOAD(b) LOAD(c) LOAD(d) LOAD(e)

/* clang-format off */

/* Repeats `body` until `a` nanoseconds have passed. */
#define SPIN(body) \
    "  mov.u64 began, %globaltimer;\n" \
    "again:\n" \
    body \
    "  mov.u64 now, %globaltimer;\n" \
    "  sub.u64 now, now, began;\n" \
    "  setp.lt.u64 p, now, a;\n" \
    "  @p bra again;\n" \
    "  membar.sys;\n"
#define DELAY SPIN("")
#define STORE_AND_END "  st.volatile.global.u32 [b], v;\n  ret;\n}\n"

const char ptx_common[] = HEADER
    KERNEL_3("put")
    DELAY
    "  cvt.u32.u64 v, c;\n"
    STORE_AND_END

    OPEN("put_struct", ".param .align 8 .b8 all[24]")
    "  ld.param.u64 a, [all];\n"
    "  ld.param.u64 b, [all+8];\n"
    "  ld.param.u32 v, [all+16];\n"
    DELAY
    STORE_AND_END

    KERNEL_3("copy")
    DELAY
    "  ld.volatile.global.u32 v, [c];\n"
    STORE_AND_END

    KERNEL_3("await")
    SPIN("  ld.volatile.global.u32 v, [c];\n"
         "  setp.ne.u32 p, v, 0;\n"
         "  @p bra done;\n")
    "done:\n"
    STORE_AND_END

    KERNEL_4("mix")
    "  mov.u32 x, %ctaid.x;\n"
    "  mov.u32 y, %ntid.x;\n"
    "  mov.u32 z, %tid.x;\n"
    "  mad.lo.u32 x, x, y, z;\n"
    "  cvt.u64.u32 e, x;\n"
    "  setp.ge.u64 p, e, c;\n"
    "  @p ret;\n"
    "  mad.lo.u64 c, e, 4, b;\n"
    "  mad.lo.u64 b, e, 4, a;\n"
    "  ld.global.u32 v, [c];\n"
    "  cvt.u32.u64 w, d;\n"
    "  mad.lo.u32 v, v, 1664525, w;\n"
    "  add.u32 v, v, x;\n"
    STORE_AND_END;

/* Shifts a byte of the struct parameter into the low end of a register. */
#define BYTE(into, offset) \
    "  ld.param.u8 e, [all+" #offset "];\n" \
    "  mad.lo.u64 " #into ", " #into ", 256, e;\n"

const char ptx_pointers[] = HEADER
    OPEN("put_unaligned", ".param .align 1 .b8 all[33]")
    "  mov.u64 a, 0;\n"
    "  mov.u64 b, 0;\n"
    "  mov.u64 c, 0;\n"
    BYTE(a, 3) BYTE(a, 2) BYTE(a, 1) BYTE(a, 0)
    BYTE(c, 11) BYTE(c, 10) BYTE(c, 9) BYTE(c, 8)
    BYTE(b, 24) BYTE(b, 23) BYTE(b, 22) BYTE(b, 21) BYTE(b, 20) BYTE(b, 19) BYTE(b, 18) BYTE(b, 17)
    DELAY
    "  cvt.u32.u64 v, c;\n"
    STORE_AND_END

    OPEN("put_last", ".param .align 8 .b8 all[4000]")
    "  ld.param.u64 a, [all];\n"
    "  ld.param.u32 v, [all+8];\n"
    "  ld.param.u64 b, [all+3992];\n"
    DELAY
    STORE_AND_END

    KERNEL_3("put_before")
    DELAY
    "  sub.u64 b, b, 4;\n"
    "  cvt.u32.u64 v, c;\n"
    STORE_AND_END

    KERNEL_3("put_after")
    DELAY
    "  add.u64 b, b, 4;\n"
    "  cvt.u32.u64 v, c;\n"
    STORE_AND_END

    KERNEL_3("put_pointer")
    DELAY
    "  st.volatile.global.u64 [b], c;\n"
    "  ret;\n"
    "}\n"

    KERNEL_3("put_through")
    DELAY
    "  ld.volatile.global.u64 b, [b];\n"
    "  cvt.u32.u64 v, c;\n"
    STORE_AND_END;

const char ptx_mangled[] = HEADER
    KERNEL_3(MANGLED_PUT)
    DELAY
    "  cvt.u32.u64 v, c;\n"
    STORE_AND_END;

const char ptx_printing[] = HEADER
    ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);\n"
    ".global .align 1 .b8 greeting[23] = {104, 101, 108, 108, 111, 32, 102, 114, 111, 109, 32,\n"
    "  116, 104, 101, 32, 100, 101, 118, 105, 99, 101, 10, 0};\n"
    KERNEL_1("say")
    DELAY
    "  cvta.global.u64 b, greeting;\n"
    "  {\n"
    "    .param .b64 format;\n"
    "    .param .b64 values;\n"
    "    .param .b32 count;\n"
    "    st.param.b64 [format], b;\n"
    "    st.param.b64 [values], 0;\n"
    "    call.uni (count), vprintf, (format, values);\n"
    "  }\n"
    "  ret;\n"
    "}\n";

/* A fetch has no side effect, so only its dependence on the clock keeps it behind the delay. */
#define X_AFTER_DELAY \
    DELAY \
    "  shr.u64 now, now, 63;\n" \
    "  add.u64 d, d, now;\n" \
    "  cvt.u32.u64 x, d;\n"

const char ptx_textures[] = HEADER
    KERNEL_4("fetch_1d")
    X_AFTER_DELAY
    "  tex.1d.v4.u32.s32 {v, w, y, z}, [c, {x}];\n"
    STORE_AND_END

    KERNEL_5("fetch_2d")
    "  .reg .f32 across, down;\n"
    X_AFTER_DELAY
    "  cvt.rn.f32.u32 across, x;\n"
    "  cvt.rn.f32.u64 down, e;\n"
    "  add.f32 across, across, 0.5;\n"
    "  add.f32 down, down, 0.5;\n"
    "  tex.2d.v4.u32.f32 {v, w, y, z}, [c, {across, down}];\n"
    STORE_AND_END;

const char ptx_managed[] = HEADER
    ".global .attribute(.managed) .align 4 .b8 managed_word[4];\n"
    KERNEL_2("put_managed")
    DELAY
    "  cvt.u32.u64 v, b;\n"
    "  mov.u64 b, managed_word;\n"
    STORE_AND_END;

const char ptx_hungry[] = HEADER
    ".global .align 4 .b8 table[67108864];\n"
    KERNEL_3("put_deep")
    "  .local .align 4 .b8 scratch[16384];\n"
    "  mov.u64 d, scratch;\n"
    "  cvt.u32.u64 v, c;\n"
    "  mad.lo.u64 e, a, 4, d;\n"
    "  st.local.u32 [e], v;\n"
    "  mov.u32 x, %tid.x;\n"
    "  cvt.u64.u32 e, x;\n"
    "  add.u64 e, e, a;\n"
    "  mad.lo.u64 e, e, 4, d;\n"
    "  ld.local.u32 v, [e];\n"
    STORE_AND_END;
