/* POWER: calls `busy` with a known value in each register that a callee must keep. */
    .abiversion 2
    .text

/* Stores or loads those registers at `base`: r14-r31, f14-f31, v20-v31 and CR2-CR4. */
.macro registers base, gpr, fpr, vector
    .irp n, 14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        \gpr \n, (\n - 14) * 8(\base)
        \fpr \n, 144 + (\n - 14) * 8(\base)
    .endr
    .irp n, 20,21,22,23,24,25,26,27,28,29,30,31
        li 0, 288 + (\n - 20) * 16
        \vector \n, \base, 0
    .endr
.endm

.macro save base
    registers \base, std, stfd, stvx
    mfcr 0
    rlwinm 0, 0, 0, 8, 19
    std 0, 480(\base)
    std 13, 488(\base)
.endm

.macro restore base
    registers \base, ld, lfd, lvx
    ld 0, 480(\base)
    mtcrf 0x38, 0
.endm

/* void call_busy(void *values, struct registers *before, struct registers *after) */
    .globl call_busy
    .type call_busy, @function
call_busy:
    addis 2, 12, .TOC. - call_busy@ha
    addi 2, 2, .TOC. - call_busy@l
    .localentry call_busy, . - call_busy
    mflr 0
    std 0, 16(1)
    stdu 1, -560(1)
    std 5, 32(1)
    addi 6, 1, 48
    save 6
    restore 4
    save 4
    bl busy
    nop
    ld 5, 32(1)
    save 5
    addi 6, 1, 48
    restore 6
    addi 1, 1, 560
    ld 0, 16(1)
    mtlr 0
    blr

/* Overwrites all that a callee may, which includes the second half of vs14-vs31. */
    .globl clobber
    .type clobber, @function
clobber:
    .irp n, 0,3,4,5,6,7,8,9,10,11,12
        li \n, -1
    .endr
    mtcrf 0xc7, 0
    mtctr 0
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19
        vspltisb \n, -1
    .endr
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13
        xxlor \n, 32, 32
    .endr
    .irp n, 14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        xxpermdi \n, \n, 32, 0
    .endr
    blr

    .section .note.GNU-stack, "", @progbits
