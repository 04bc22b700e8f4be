// Puts the compiled BPF object, whose path is in OBJECT, into the loader.
    .section .rodata
    .balign 8
    .globl probe_object, probe_object_end
probe_object:
    .incbin OBJECT
probe_object_end:

    .section .note.GNU-stack, "", %progbits
