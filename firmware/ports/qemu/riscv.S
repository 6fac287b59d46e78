/* Start-up for QEMU's RISC-V `virt` machine. See cpu.h. */
    .section .start, "ax"
    .global _start
_start:
    la sp, wb_stack_top
    la t0, fault
    csrw mtvec, t0
    call wb_main

    .balign 4
fault:
    la sp, wb_stack_top
    call wb_fault

    .global wb_port_ticks
wb_port_ticks:
    csrr a0, minstret
    ret

/* QEMU knows a semihosting call by these three uncompressed instructions, within one page. */
    .balign 16
    .option norvc
    .global wb_semihost
wb_semihost:
    slli zero, zero, 0x1f
    ebreak
    srai zero, zero, 7
    ret
