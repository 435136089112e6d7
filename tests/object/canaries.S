/* `guarded` calls `canaries.target` with its own arguments, and a known value in each register that
   a callee must keep. `clobber` overwrites all that a callee may. `canaries.h` has the C side. */
#define OWN 0
#define BEFORE 512
#define AFTER 1024
#define TARGET 1536
#define LINK 1544

    .text
    .globl guarded, clobber
    .type guarded, %function
    .type clobber, %function

#ifdef __powerpc64__
    .abiversion 2

.macro find_canaries
    bcl 20, 31, 1f
1:  mflr 11
    addis 11, 11, canaries - 1b@ha
    addi 11, 11, canaries - 1b@l
.endm

.macro registers at, gpr, fpr, vector
    .irp n, 14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        \gpr \n, \at + (\n - 14) * 8(11)
        \fpr \n, \at + 144 + (\n - 14) * 8(11)
    .endr
    .irp n, 20,21,22,23,24,25,26,27,28,29,30,31
        li 0, \at + 288 + (\n - 20) * 16
        \vector \n, 11, 0
    .endr
.endm

.macro save at
    registers \at, std, stfd, stvx
    mfcr 0
    rlwinm 0, 0, 0, 8, 19
    std 0, \at + 480(11)
    std 13, \at + 488(11)
    std 1, \at + 496(11)
#ifndef __PCREL__
    std 2, \at + 504(11)
#endif
.endm

.macro restore at
    registers \at, ld, lfd, lvx
    ld 0, \at + 480(11)
    mtcrf 0x38, 0
.endm

guarded:
    mflr 0
    find_canaries
    std 0, LINK(11)
    save OWN
    restore BEFORE
    save BEFORE
    ld 12, TARGET(11)
    mtctr 12
    bctrl
    find_canaries
    save AFTER
    restore OWN
    ld 0, LINK(11)
    mtlr 0
    blr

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

#else

.macro registers at, access
    adrp x16, canaries
    add x16, x16, :lo12:canaries
    .irp n, 19,20,21,22,23,24,25,26,27,28,29
        \access x\n, [x16, \at + (\n - 19) * 8]
    .endr
    .irp n, 8,9,10,11,12,13,14,15
        \access d\n, [x16, \at + 88 + (\n - 8) * 8]
    .endr
.endm

.macro save at
    registers \at, str
    mov x17, sp
    str x17, [x16, \at + 152]
    str x18, [x16, \at + 160]
.endm

guarded:
    save OWN
    str x30, [x16, LINK]
    registers BEFORE, ldr
    save BEFORE
    ldr x16, [x16, TARGET]
    blr x16
    save AFTER
    registers OWN, ldr
    ldr x30, [x16, LINK]
    ret

clobber:
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17
        mov x\n, -1
    .endr
    .irp n, 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        movi v\n\().16b, 255
    .endr
    .irp n, 8,9,10,11,12,13,14,15
        mov v\n\().d[1], x0
    .endr
    ret

#endif

    .section .note.GNU-stack, "", %progbits
