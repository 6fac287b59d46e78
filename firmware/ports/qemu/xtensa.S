/* Start-up for QEMU's de233_fpu core, in the call0 ABI. See cpu.h. */
    .section .start, "ax"
    .literal_position
    .align 4
    .global _start
_start:
    movi a1, wb_stack_top
    movi a2, vectors
    wsr a2, vecbase
    movi a2, 1
    wsr a2, cpenable /* the FPU */
    movi a2, 0
    wsr a2, ps
    rsync
    call0 wb_main

    .align 4
fault:
    movi a1, wb_stack_top
    call0 wb_fault

    .align 4
    .global wb_semihost
wb_semihost:
    simcall 0
    ret

    .align 4
    .global wb_port_ticks
wb_port_ticks:
    rsr a2, ccount
    ret

/* Every vector lies on a multiple of 64 bytes. */
    .align 1024
vectors:
    .rept 16
    .align 64
    j fault
    .endr
