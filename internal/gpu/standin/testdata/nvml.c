// A stand-in for NVML with three GPUs. GPU n is 30n percent busy, and has n+1 GiB in use of 80.
//
// STANDIN_FAULT: mismatch, hang-at-start, hang, crash, lost (GPU 0), forbidden (GPU 0), or mig (GPU 1 has two instances).
// STANDIN_PID: a process that holds 512 MiB of every GPU, beside process 1, which is somebody else's.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, LOST = 15, MISMATCH = 18 };
typedef unsigned long long bytes;
typedef struct { unsigned gpu, instance; } *device;
static const bytes GIB = 1ULL << 30, RESERVED = 1ULL << 29;
static __typeof__(*(device)0) whole[] = {{0, 0}, {1, 0}, {2, 0}}, parts[] = {{1, 1}, {1, 2}};

static int fault(const char *name) {
	const char *chosen = getenv("STANDIN_FAULT");
	return chosen && !strcmp(chosen, name);
}

static int split(device d) { return fault("mig") && d->gpu == 1; }

const char *nvmlErrorString(int code) {
	return code == MISMATCH ? "Driver/library version mismatch" : code == LOST ? "GPU is lost" : "Not Supported";
}

int nvmlInit(void) {
	while (fault("hang-at-start")) pause();
	return fault("mismatch") ? MISMATCH : SUCCESS;
}

int nvmlDeviceGetCount(unsigned *count) { return *count = 3, SUCCESS; }

int nvmlDeviceGetHandleByIndex(unsigned index, device *d) {
	*d = &whole[index];
	return index > 0 ? SUCCESS : fault("lost") ? LOST : fault("forbidden") ? NO_PERMISSION : SUCCESS;
}

int nvmlDeviceGetUUID(device d, char *uuid, unsigned size) {
	snprintf(uuid, size, "%s-%u%uaaaaaa-0000", d->instance ? "MIG" : "GPU", d->gpu, d->instance);
	return SUCCESS;
}

int nvmlDeviceGetName(device d, char *name, unsigned size) {
	snprintf(name, size, "NVIDIA Stand-in%s", d->instance ? " MIG 1g.10gb" : "");
	return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(device d, unsigned rates[2]) {
	while (fault("hang")) pause();
	if (fault("crash")) abort();
	rates[0] = 30 * d->gpu;
	return split(d) ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetMemoryInfo(device d, struct { bytes total, free, used; } *memory) {
	memory->total = (d->instance ? 10 : 80) * GIB;
	memory->used = (d->gpu + 1) * GIB + RESERVED;
	memory->free = memory->total - memory->used;
	return split(d) && !d->instance ? NO_PERMISSION : SUCCESS;
}

#ifndef OLD
int nvmlDeviceGetMemoryInfo_v2(device d, struct { unsigned version; bytes total, reserved, free, used; } *memory) {
	memory->total = (d->instance ? 10 : 80) * GIB;
	memory->reserved = RESERVED;
	memory->used = (d->gpu + 1) * GIB;
	memory->free = memory->total - memory->used - RESERVED;
	return split(d) && !d->instance ? NO_PERMISSION : SUCCESS;
}

typedef struct { unsigned pid; bytes used; unsigned gpuInstance, computeInstance; } process;

int nvmlDeviceGetComputeRunningProcesses(void) { abort(); } // drivers keep it, but a caller must prefer the newest

int nvmlDeviceGetComputeRunningProcesses_v3(device d, unsigned *count, process *list) {
	const char *pid = getenv("STANDIN_PID");
	unsigned room = *count;
	if ((*count = pid ? 2 : 1) > room) return INSUFFICIENT_SIZE;
	list[0] = (process){1, GIB / 4};
	if (pid) list[1] = (process){atoi(pid), GIB / 2};
	return SUCCESS;
}

int nvmlDeviceGetMigMode(device d, unsigned *current, unsigned *pending) { return *current = *pending = split(d), SUCCESS; }
int nvmlDeviceGetMaxMigDeviceCount(device d, unsigned *count) { return *count = 7, SUCCESS; }
int nvmlDeviceGetGpuInstanceId(device d, unsigned *id) { return *id = 6 + d->instance, SUCCESS; }
int nvmlDeviceGetComputeInstanceId(device d, unsigned *id) { return *id = 0, SUCCESS; }

int nvmlDeviceGetMigDeviceHandleByIndex(device d, unsigned slot, device *part) {
	if (slot != 0 && slot != 3) return NOT_FOUND;
	*part = &parts[slot / 3];
	return SUCCESS;
}
#endif
