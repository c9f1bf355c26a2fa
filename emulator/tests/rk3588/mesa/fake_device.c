/*
 * Stands in for Linux's rocket driver, and for the few parts of Mesa that its own rocket driver calls.
 * The device's memory is a file, in which an offset is also the address for DMA.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "drm-uapi/rocket_accel.h"
#include "rkt_device.h"

#define MEMORY_BYTES (16 << 20)
#define PAGE 4096

/* The same as `Case` in mesa.rs. Each pair is for the first and the second dimension of an image. */
typedef struct {
    uint32_t input[2], output[2], channels, kernels, kernel_side, stride, padding;
    int32_t input_zero_point, weight_zero_point, output_zero_point;
    float output_scale;
} Case;

typedef void (*Submit)(void *context, uint8_t *memory, size_t bytes, uint32_t address,
                       uint32_t commands);

static struct {
    uint8_t *memory;
    size_t used;
    Submit submit;
    void *context;
} device;

int drmIoctl(int file, unsigned long request, void *argument)
{
    if (request == DRM_IOCTL_ROCKET_CREATE_BO) {
        struct drm_rocket_create_bo *buffer = argument;

        buffer->offset = buffer->dma_address = device.used;
        device.used += (buffer->size + PAGE - 1) / PAGE * PAGE;
        return device.used <= MEMORY_BYTES ? 0 : -1;
    }
    if (request == DRM_IOCTL_ROCKET_SUBMIT) {
        struct drm_rocket_submit *all = argument;
        struct drm_rocket_job *jobs = (void *)all->jobs;

        for (struct drm_rocket_job *job = jobs; job < jobs + all->job_count; job++) {
            struct drm_rocket_task *tasks = (void *)job->tasks;

            for (unsigned i = 0; i < job->task_count; i++) {
                device.submit(device.context, device.memory, device.used, tasks[i].regcmd,
                              tasks[i].regcmd_count);
            }
        }
    }
    return 0;
}

/* Has Mesa compile and run one convolution. The input's and the weights' scales are 1. */
void convolve(const Case *c, uint8_t *input, uint8_t *weights, int32_t *biases, uint8_t *output,
              Submit submit, void *context)
{
    struct pipe_tensor tensors[] = {
        { .index = 0, .dims = { 1, c->input[0], c->input[1], c->channels }, .scale = 1,
          .zero_point = c->input_zero_point },
        { .index = 1, .dims = { 1, c->output[0], c->output[1], c->kernels },
          .scale = c->output_scale, .zero_point = c->output_zero_point },
        { .index = 2, .dims = { c->kernels, c->kernel_side, c->kernel_side, c->channels },
          .scale = 1, .zero_point = c->weight_zero_point, .data = weights },
        { .index = 3, .dims = { 1, 1, 1, c->kernels }, .scale = 1, .data = (void *)biases },
    };
    struct pipe_ml_operation operation = {
        .type = PIPE_ML_OPERATION_TYPE_CONVOLUTION,
        .input_tensors = (struct pipe_tensor *[]){ &tensors[0] },
        .output_tensors = (struct pipe_tensor *[]){ &tensors[1] },
        .conv = { .weight_tensor = &tensors[2], .bias_tensor = &tensors[3],
                  .stride_x = c->stride, .stride_y = c->stride,
                  .padding_top = c->padding, .padding_bottom = c->padding,
                  .padding_left = c->padding, .padding_right = c->padding },
    };
    int file = memfd_create("npu", 0);

    if (ftruncate(file, MEMORY_BYTES) != 0) {
        abort();
    }
    device.memory = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    device.used = PAGE;
    device.submit = submit;
    device.context = context;

    struct pipe_screen *screen = rkt_screen_create(file, NULL, NULL);
    struct pipe_ml_device *npu = screen->get_ml_device(screen);
    struct pipe_ml_subgraph *graph = npu->ml_subgraph_create(npu, &operation, 1);
    struct pipe_context *pipe = screen->context_create(screen, NULL, 0);

    pipe->ml_subgraph_invoke(pipe, graph, 1, (unsigned[]){ 0 }, (void *[]){ input },
                             (bool[]){ false });
    pipe->ml_subgraph_read_output(pipe, graph, 1, (unsigned[]){ 1 }, (void *[]){ output },
                                  (bool[]){ false });
    npu->ml_subgraph_destroy(npu, graph);
    munmap(device.memory, MEMORY_BYTES);
    close(file);
}
