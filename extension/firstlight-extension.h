/*
 * A custom instruction for firstlight's emulated NPU. docs/extensions.md has the whole story.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * A shared library exports one symbol, `firstlight_extension`. All that it points to stays valid and
 * unchanged while the library is loaded. Calls are made one at a time.
 */
#ifndef FIRSTLIGHT_EXTENSION_H
#define FIRSTLIGHT_EXTENSION_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FL_EXTENSION_MAGIC 0xCAFFEE01u
/* The major version changes whenever a built library would stop working. A minor one only adds. */
#define FL_EXTENSION_ABI_MAJOR 1
#define FL_EXTENSION_ABI_MINOR 0

#define FL_NAME_BYTES 32
#define FL_BUFFERS 4
#define FL_PARAMETERS 7
/* Of the context, and of each buffer's data. */
#define FL_ALIGNMENT 64

/* What `verify` returns. A refusal is latched as the job's FAULT_CODE. */
enum {
    FL_OK = 0,
    FL_EINVAL = 22,    /* An operand makes no sense. */
    FL_EOVERFLOW = 75, /* A result would not fit its buffer or its type. */
};

/* Attributes. */
enum {
    FL_PRIVILEGED = 1, /* Only a job that was started as privileged may use it. */
    FL_PARALLEL = 2,   /* The other engines work beside it. Without this, it runs alone. */
    FL_HYBRID = 4,     /* After `execute`, the job waits while the firmware does a second half. */
};

/* How an instruction uses a buffer. */
enum {
    FL_UNUSED = 0,
    FL_READ = 1,
    FL_WRITE = 2,     /* By `execute`. It starts with what SRAM holds. */
    FL_CPU_WRITE = 3, /* By the CPU half of a hybrid. */
};

typedef struct FlBuffer {
    void *data;
    size_t size;
} FlBuffer;

/* One execution. The same one goes to `verify`, `cycles` and `execute`, in that order. */
typedef struct FlCall {
    /* Copies of ranges that lie inside SRAM. No two overlap, and only FL_WRITE ones go back. */
    FlBuffer buffers[FL_BUFFERS];
    int32_t parameters[FL_PARAMETERS];
    /* `context_size` bytes, all 0 when `verify` is called. Nothing lasts to the next instruction. */
    void *context;
} FlCall;

typedef struct FlOperand {
    /* In assembly, NAME is its address and NAME_bytes its size. NULL if it is unused. */
    const char *name;
    uint32_t access;
} FlOperand;

typedef struct FlBytes {
    const void *data; /* NULL stands for zeros. */
    size_t size;
} FlBytes;

/* A self-test, which the firmware's `ext` stage runs on the device. */
typedef struct FlVector {
    const char *name; /* Up to FL_NAME_BYTES of printable ASCII. */
    int32_t result;   /* What `verify` has to return. */
    int32_t parameters[FL_PARAMETERS];
    /* What an input holds, and what an output has to hold afterwards. */
    FlBytes buffers[FL_BUFFERS];
    /* What an output holds beforehand. With a size of 0, each byte is 0xa5. */
    FlBytes initial[FL_BUFFERS];
} FlVector;

typedef struct FlExtension {
    uint32_t magic;     /* FL_EXTENSION_MAGIC */
    uint16_t abi_major; /* FL_EXTENSION_ABI_MAJOR */
    uint16_t abi_minor; /* FL_EXTENSION_ABI_MINOR */

    uint8_t uuid[16];
    /* Its mnemonic, padded with NULs. Like every operand's: a letter, then a-z, 0-9 and _. */
    char name[FL_NAME_BYTES];
    uint16_t version[3]; /* Its own: major, minor, patch. */
    uint16_t attributes;

    /* What one instruction may take. Each is held to its quota when the library is loaded. */
    uint32_t context_size;
    uint32_t max_sram; /* Its buffers together, in bytes. */
    uint32_t max_cycles;

    FlOperand buffers[FL_BUFFERS];
    const char *parameters[FL_PARAMETERS]; /* Names. NULL if unused. */

    /* Checks that the buffers are large enough for the parameters, and anything else that matters. */
    int32_t (*verify)(const FlCall *call);
    /* How many of the NPU's cycles it takes. UINT64_MAX reports a defect. */
    uint64_t (*cycles)(const FlCall *call);
    /* Returns FL_OK. Anything else is a defect of the extension, and faults the job. */
    int32_t (*execute)(const FlCall *call);

    const FlVector *vectors; /* At least one that is accepted. */
    size_t vector_count;
} FlExtension;

extern const FlExtension firstlight_extension;

#ifdef __cplusplus
}
#endif

#endif
